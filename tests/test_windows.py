"""What goes wrong only on Windows. On Linux, tests/pretend_windows.py enforces its rules."""

import ast
import io
import os
import shutil
import sys
import tempfile
import threading
import zipfile
from pathlib import Path, PureWindowsPath

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import farfield
from farfield.cli import main
from farfield.core import digests, files, portability
from farfield.core.settings import Compute
from farfield.core.tables import read_table, write_table
from pipeline.compute import launch
from tests import pretend_windows, seams
from tests.commands import change, run
from tests.datasets.seeing import listing_of
from tests.support import ROOT, noise_images, tiny_cnn, tiny_dinov2, write_images

DATA = ROOT / "tests/released/8f0728e"
ADAPT = ["adapt", str(DATA / "labeled"), str(DATA / "new"), "--backbone", "hog"]


@pytest.fixture
def windows(tmp_path, monkeypatch):
    if sys.platform == "linux":
        pretend_windows.pretend_locks_and_line_ends(monkeypatch.setattr)
        pretend_windows.pretend_names(monkeypatch.setattr)
        monkeypatch.setattr(portability, "SYSTEM", "win32")
    elif sys.platform != "win32":
        pytest.skip("needs Windows, or Linux's /proc")
    monkeypatch.chdir(tmp_path)


def contents(folder):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


def test_a_table_has_the_same_bytes_on_every_system_and_may_be_empty(windows):
    write_table(file := Path("t.csv"), pd.DataFrame({"class": ["é"]}))
    assert file.read_bytes() == "class\né\n".encode()
    write_table(file, pd.DataFrame())
    assert read_table(file).empty
    file.write_bytes(b"\r\n")
    assert read_table(file).empty


def test_redirected_predictions_are_utf8_with_plain_line_ends(windows, monkeypatch):
    main(ADAPT)
    shutil.copy(min((DATA / "new").rglob("*.png")), "Łódź 猫.png")
    redirected = io.TextIOWrapper(io.BytesIO(), "cp1252", newline="\r\n")
    monkeypatch.setattr(sys, "stdout", redirected)
    monkeypatch.setattr(sys, "stderr", errors := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    main(["predict", "result", "Łódź 猫.png"])
    assert errors.encoding == "utf-8"
    header, row, end = redirected.buffer.getvalue().decode().split("\r\n")
    assert row.startswith("Łódź 猫.png,") and "\r" not in header + row and not end


def test_wildcards_are_expanded_as_other_shells_would(windows, capsys):
    main(ADAPT)
    Path("[1]").mkdir()
    for name in ("a.png", "b.png", "c.bmp"):
        shutil.copy(min((DATA / "new").rglob("*.png")), f"[1]/{name}")
    capsys.readouterr()
    main(["predict", "result", "[1]/*.png"])
    paths = pd.read_csv(io.StringIO(capsys.readouterr().out))["path"]
    assert [Path(path).name for path in paths] == ["a.png", "b.png"]


def test_a_printed_command_has_quotes_that_windows_knows(windows, capsys):
    main([*ADAPT, "--out", "Anna's R&D"])
    assert """`farfield label "Anna's R&D"`""" in capsys.readouterr().out
    typed = {r"C:\é\out": "C:/é/out", "a,b": '"a,b"', "it's $x": "'it''s $x'"}
    assert {path: portability.as_argument(PureWindowsPath(path)) for path in typed} == typed


def test_a_table_that_excel_holds_is_named_and_the_next_try_works(windows, monkeypatch):
    seams.never_wait_for_a_file_in_use(monkeypatch)
    main(ADAPT)
    before = contents("result")
    with open("result/to_label.csv", "rb"), pytest.raises(SystemExit, match="to_label.csv.*close"):
        main([*ADAPT, "--method", "pooled"])
    assert contents("result") == before
    main([*ADAPT, "--method", "pooled"])
    assert contents("result")["predictions.csv"] != before["predictions.csv"]


def test_excel_is_told_the_encoding_of_the_table_to_fill_in(windows):
    shutil.copytree(DATA / "new", "Łódź")
    main(command := [*ADAPT[:2], "Łódź", *ADAPT[3:]])
    text = (asked := Path("result/to_label.csv")).read_text("utf-8")
    assert text.startswith("\ufeffrow,") and "Łódź" in text
    pd.read_csv(asked)[:1].assign(**{"class": "ok"}).to_csv(
        asked, index=False, encoding="utf-8-sig"
    )
    main([*command, "--labels", str(asked)])
    assert pd.read_csv("result/labels_used.csv")["class"].tolist() == ["ok"]


def test_a_folder_with_a_file_in_use_stays_whole(windows, monkeypatch):
    seams.never_wait_for_a_file_in_use(monkeypatch)
    for name in "abc":
        files.write_text(Path("out", name), name)
    with open("out/b", "rb"), pytest.raises(farfield.FarfieldError, match="close it"):  # noqa: SIM117
        with files.atomic_folder(Path("out")):
            pass
    assert os.listdir() == ["out"] and contents("out") == {"a": b"a", "b": b"b", "c": b"c"}


def test_a_write_outlasts_a_virus_scanner(windows):
    with files.atomic_folder(Path("out")) as partial:
        threading.Timer(0.05, (partial / "a").open("wb").close).start()
    assert contents("out") == {"a": b""}


def test_a_damaged_feature_cache_starts_anew(windows, tmp_path, monkeypatch):
    monkeypatch.setenv("FARFIELD_CACHE", str(tmp_path))
    expected = farfield.embed(images := noise_images(2), "hog")
    (cache,) = tmp_path.rglob("*.db")
    cache.write_bytes(b"not a database" * 100)
    embedded = seams.note_embedded_counts(monkeypatch)
    for _ in range(2):
        assert (farfield.embed(images, "hog") == expected).all() and embedded == [2]


def test_files_of_one_size_and_time_keep_their_own_digests(tmp_path, monkeypatch):
    """A cloud drive may give all its files the number 0, and FAT rounds times to 2 seconds."""
    for name in "ab":
        (tmp_path / name).write_text(name)
    same, stat = (tmp_path / "a").stat(), os.stat
    monkeypatch.setattr(digests, "_SETTLED_NS", 0)
    monkeypatch.setattr(os, "stat", lambda p, **k: same if Path(p).name == "b" else stat(p, **k))
    first, again = (digests.file_digests(tmp_path, ["a", "b"], tmp_path / "memo") for _ in "12")
    assert first == again and first[0] != first[1]


def test_the_recipe_tuned_prepares_its_backbone(windows, tmp_path):
    shutil.copy(ROOT / "params.yaml", tmp_path)
    tuned = {"backbone": str(tiny_dinov2(tmp_path / "dino")), "image_size": 16}
    change(tmp_path, images=str(write_images(tmp_path / "photos", each=1)), recipe="tuned")
    change(tmp_path, device="cpu", compute__workers=1)
    change(tmp_path, **{f"recipes__tuned__{key}": value for key, value in tuned.items()})
    for stage in ("list_images", "decode_images", "prepare_backbone udg"):
        seams.run_stage(*stage.split())
    assert os.listdir("data/backbones") == ["udg"] and "tokens.npy" in contents(
        "data/backbones/udg"
    )


def test_several_ranks_are_refused_with_the_remedy(windows):
    with pytest.raises(farfield.FarfieldError, match="must be 1 on Windows.*WSL"):
        launch(Compute(processes=2), "pipeline.stages.pretrain")


def test_a_model_and_its_weights_can_be_replaced_while_it_is_loaded(windows, tmp_path):
    main([*ADAPT[:-1], tiny_cnn(tmp_path / "cnn")])
    model = farfield.load("result")
    before = model.predict(DATA / "new")
    shutil.rmtree("cnn")
    shutil.rmtree("result")
    assert model.predict(DATA / "new").equals(before)


def test_a_scratch_array_leaves_no_file(windows, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    array = files.scratch_array([b"\1\2", b"\3\4"], "uint8", (2, 2))
    assert array.tolist() == [[1, 2], [3, 4]]
    del array
    assert not os.listdir()


def test_an_archive_keeps_the_names_that_windows_forbids(windows):
    classes = {"ok": "aux", "cracked": "why? no."}
    names = ["12:30.png", "12_30.png", "nul.png", "A.png", "a.png", "C:/x.png"]
    with zipfile.ZipFile("data.zip", "w") as archive:
        for folder, label in classes.items():
            for name, file in zip(names, (DATA / "labeled" / folder).iterdir(), strict=False):
                archive.writestr(f"C:c/{label}/{name}", file.read_bytes())
        members = archive.namelist()
    labels = pd.DataFrame({"path": members[:1], "class": ["aux"]})
    result = farfield.adapt("data.zip", "data.zip", labels, backbone="hog")
    assert sorted(result.model.classes) == sorted(classes.values())
    assert sorted(Path(path).as_posix() for path in result.predictions["path"]) == sorted(members)
    manifest = listing_of("data.zip", Path.cwd())
    assert (set(manifest["domain"]), set(manifest["class"])) == ({"C:c"}, set(classes.values()))
    assert manifest["path"].str.lower().nunique() == manifest["sha256"].nunique() == len(members)


@given(st.lists(st.sampled_from([*'<>:"|?*. é', "aux", "COM1", "png"]), min_size=1).map("".join))
def test_any_name_gets_one_that_windows_allows_and_comes_back(name):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(portability, "SYSTEM", "win32")
        stored = portability.disk_name(name)
    assert not pretend_windows.FORBIDDEN.search(f"/{stored}")
    assert portability.original_name(stored) == name


def test_a_clone_of_a_project_has_its_bytes_also_under_gits_windows_defaults(tmp_path):
    main(["init", str(tmp_path / "study")])
    run("git", "clone", "--config", "core.autocrlf=true", "study", "clone", cwd=tmp_path)
    assert b"\r" not in (tmp_path / "clone/params.yaml").read_bytes()


def takes_the_systems_encoding(call):
    name = getattr(call.func, "attr", getattr(call.func, "id", ""))
    keywords = {keyword.arg for keyword in call.keywords}
    words = [each.value for each in call.args if isinstance(each, ast.Constant)]
    if "encoding" in keywords or {"utf-8", "utf-8-sig"} & set(words):
        return False
    if name == "open":
        owner = getattr(getattr(call.func, "value", None), "id", "")
        is_text = set(words) & {"r", "w", "a", "x"} or not (owner or words)
        return bool(is_text) and owner != "av"
    is_method = isinstance(call.func, ast.Attribute)
    is_process = name in ("run", "check_output", "Popen") and "text" in keywords
    return is_process or (is_method and name in ("read_text", "write_text"))


def test_all_text_is_read_and_written_with_a_named_encoding():
    found = [
        f"{file}:{node.lineno}"
        for package in ("farfield", "pipeline")
        for file in (ROOT / package).rglob("*.py")
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.Call) and takes_the_systems_encoding(node)
    ]
    assert not found
