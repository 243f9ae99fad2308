import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core import storage
from pipeline.core.errors import FarfieldError
from pipeline.core.files import atomic, fingerprint
from pipeline.core.tables import mean_and_spread, read_table, to_csv, write_table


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


def test_a_formula_stays_text_in_a_spreadsheet():
    assert to_csv(pd.DataFrame({"class": ["=1+1"], "score": [-2]})) == "class,score\n'=1+1,-2\n"


def test_the_spread_is_over_seeds_after_domains_are_averaged():
    table = pd.DataFrame({"m": "a", "seed": [0, 0, 1, 1], "v": [10, 90, 14, 94]})
    row = mean_and_spread(table, ["m"], "v").iloc[0]
    assert (row["v"], row["std"]) == pytest.approx((52, np.std([50, 54], ddof=1)))


def test_a_newer_format_is_refused_with_the_remedy(tmp_path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(storage, "FORMAT_VERSION", 99)
        storage.save_arrays(tmp_path / "m", {"a": np.ones(2)})
    with pytest.raises(FarfieldError, match="upgrade Farfield"):
        storage.load_arrays(tmp_path / "m")
