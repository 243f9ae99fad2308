import errno
import hashlib
import json
import os
import sys
import time

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import farfield
from farfield import FarfieldError
from farfield.core import digests, feature_cache
from farfield.core.files import atomic, fingerprint, remove_partials
from farfield.core.tables import mean_and_spread, read_table, write_table

FEATURES = np.random.default_rng(0).normal(size=(8, 2))


@pytest.fixture(scope="module")
def model():
    return farfield.adapt((FEATURES, ["cat", "dog"] * 4), FEATURES + 0.1).model


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path):
    file = tmp_path / "out.txt"
    file.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic(file) as partial:
        partial.write_text("half")
        raise KeyboardInterrupt
    assert [(f.name, f.read_text()) for f in tmp_path.iterdir()] == [("out.txt", "old")]


def test_a_fingerprint_follows_content_and_not_place(tmp_path):
    for name, text in (("a", "same"), ("b", "same"), ("c", "other")):
        (tmp_path / name).write_text(text)
    a, b, c = (fingerprint(tmp_path / name) for name in "abc")
    assert a == b != c
    assert fingerprint(np.zeros((2, 3))) != fingerprint(np.zeros((3, 2)))


@given(st.lists(st.text("=+-@'\",0 7NAé\n", min_size=1), min_size=1, max_size=5))
def test_names_come_back_from_a_table_as_they_were(tmp_path_factory, names):
    file = tmp_path_factory.mktemp("table") / "t.csv"
    write_table(file, pd.DataFrame({"class": names, "n": -1}))
    assert read_table(file)["class"].tolist() == names


def test_a_formula_stays_text_in_a_spreadsheet(tmp_path):
    np.save(file := tmp_path / "new.npy", FEATURES)
    farfield.adapt((FEATURES, ["=1+1", "@a"] * 4), file).save(tmp_path / "result")
    rows = (tmp_path / "result/predictions.csv").read_text("utf-8").splitlines()
    place = rows[0].split(",").index("class")
    assert {row.split(",")[place] for row in rows[1:]} == {"'=1+1", "'@a"}


def test_a_negative_number_stays_a_number(tmp_path):
    write_table(tmp_path / "t.csv", pd.DataFrame({"class": ["=1+1"], "score": [-2]}))
    assert (tmp_path / "t.csv").read_text("utf-8") == "class,score\n'=1+1,-2\n"


def test_the_spread_is_over_seeds_after_domains_are_averaged():
    table = pd.DataFrame({"m": "a", "seed": [0, 0, 1, 1], "v": [10, 90, 14, 94]})
    row = mean_and_spread(table, ["m"], "v").iloc[0]
    assert (row["v"], row["std"]) == pytest.approx((52, np.std([50, 54], ddof=1)))


def test_a_newer_format_is_refused_with_the_remedy(model, tmp_path):
    model.save(file := tmp_path / "m")
    with safe_open(file, "np") as stored:
        description = json.loads(stored.metadata()["farfield"]) | {"format_version": 99}
    save_file(load_file(file), tmp_path / "later", {"farfield": json.dumps(description)})
    with pytest.raises(FarfieldError, match="upgrade Farfield"):
        farfield.load(tmp_path / "later")


def test_empty_names_and_missing_numbers_come_back_as_they_were(tmp_path):
    names = ["", "NA", "None", "nan"]
    write_table(tmp_path / "t.csv", pd.DataFrame({"class": names, "std": [1, np.nan, 2, 3]}))
    table = read_table(tmp_path / "t.csv")
    assert table["class"].tolist() == names and table["std"].isna().tolist() == [0, 1, 0, 0]


def test_a_file_never_replaces_a_folder(model, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/a.jpg").touch()
    with pytest.raises(FarfieldError, match="is a folder"):
        model.save(tmp_path / "mine")
    assert (tmp_path / "mine/a.jpg").exists()


def test_a_full_disk_is_one_line(tmp_path):
    with (
        pytest.raises(FarfieldError, match="out can't be written \\(No space.*free some"),
        atomic(tmp_path / "out"),
    ):
        raise OSError(errno.ENOSPC, "No space left on device")


def test_only_dead_processes_partial_files_are_removed(tmp_path):
    (tmp_path / ".partial-7fffffff-12345678-a").touch()
    (tmp_path / ".partial-notes").touch()
    with atomic(tmp_path / "b") as partial:
        partial.touch()
        remove_partials(tmp_path)
    assert sorted(file.name for file in tmp_path.iterdir()) == [".partial-notes", "b"]


@given(st.data())
def test_any_damaged_byte_is_noticed_or_changes_nothing(model, tmp_path_factory, data):
    model.save(file := tmp_path_factory.mktemp("stored") / "m")
    damaged = bytearray(file.read_bytes())
    damaged[data.draw(st.integers(0, len(damaged) - 1))] ^= data.draw(st.integers(1, 255))
    file.write_bytes(damaged)
    try:
        opened = farfield.load(file)
    except FarfieldError:
        return
    assert opened.about == model.about
    assert opened.predict(FEATURES).equals(model.predict(FEATURES))


def test_a_digest_is_remembered_until_its_file_changes(tmp_path, monkeypatch):
    file, memo = tmp_path / "a", tmp_path / "memo"
    file.write_text("one")
    monkeypatch.setattr(digests, "_SETTLED_NS", 0)
    first, before = digests.file_digests(tmp_path, ["a", "gone"], memo), file.stat()
    assert first == [hashlib.sha256(b"one").hexdigest(), ""]
    with monkeypatch.context() as unread:
        unread.delattr(digests, "file_digest")
        assert digests.file_digests(tmp_path, ["a", "gone"], memo) == first
    time.sleep(0.02)
    file.write_text("two")
    if sys.platform != "win32":  # There, a file has no other time that tells of a change.
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert digests.file_digests(tmp_path, ["a"], memo) == [hashlib.sha256(b"two").hexdigest()]


def test_a_changed_setting_is_validated():
    for change in ({"image_size": -1}, {"size": 1}):
        with pytest.raises(ValueError):
            farfield.Recipe().but(**change)


def test_a_full_cache_loses_its_oldest_files_but_none_in_use(tmp_path, monkeypatch):
    files = [tmp_path / f"{number}.safetensors" for number in range(4)]
    for age, file in enumerate(files):
        file.write_bytes(bytes(10))
        os.utime(file, (age, age))
    monkeypatch.setattr(feature_cache, "MOST_BYTES", 25)
    feature_cache.trim_folder(tmp_path, files[:1])
    assert sorted(tmp_path.iterdir()) == [files[0], files[3]]


def test_a_full_cache_loses_the_vectors_that_were_used_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setattr(feature_cache, "MOST_BYTES", 2**20)
    cache = feature_cache.FeatureCache(tmp_path)
    for number in range(60):  # 2.4 MB in all
        cache.write({str(number): np.full(10_000, number)})
        assert "0" in cache.read(["0"])
    assert list(cache.read(["0", "1", "59"])) == ["0", "59"]
    assert cache.file.stat().st_size < 1.1 * 2**20
