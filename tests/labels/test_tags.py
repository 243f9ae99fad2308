"""Labels of tags in the store: what each one answers, and what stays unknown."""

import numpy as np
import pandas as pd
import pytest

from farfield import FarfieldError
from farfield.datasets.inputs import open_inputs
from farfield.labels.label import Change
from farfield.labels.matching import Matcher
from farfield.labels.merging import Labeling
from farfield.labels.project_table import follow_table, update_table
from farfield.labels.store import LabelStore
from farfield.labels.tables import has_tags, read_changes
from farfield.tasks.single_label import SingleLabel
from farfield.tasks.tags import Tags
from tests.datasets.test_tags import EXPECTED, EXPORTS, exports, home  # noqa: F401

OLD, ALL = "cat;dog", "cat;dog;rust"
FIRST = "row,tags\n0,cat\n1,none\n"


class Store(LabelStore):
    def __init__(self, folder, task=None, target=None):
        target = open_inputs(np.eye(5) if target is None else target)
        super().__init__(folder, Labeling(Matcher(target), task or Tags(), ["cat", "dog"]))

    def give(self, labels=None, **tables):
        for name, text in tables.items():
            (self.folder / f"{name}.csv").write_text(text)
        given = [self.folder / f"{name}.csv" for name in tables] or labels
        # As in a round: the changes get their bases first, and are stored later.
        based = (state := self.read()).merge(read_changes(given, state))
        with self.editing() as state:
            state.merge(based)
        self.write_tables(self.read(), self.folder)
        return self.labels()

    def at_desk(self, row, name, asked, base=None):
        with self.editing() as state:
            base = state.base_of(row) if base is None else base
            own = {"id": f"c{len(state.history.records)}", "source": "desk", "is_new_class": True}
            state.merge([Change(name, row=row, base=base, asked=asked, is_whole=True, **own)])

    def labels(self):
        return {row: (each.name, each.asked) for row, each in self.read().labels.items()}


@pytest.fixture
def store(tmp_path):
    (store := Store(tmp_path)).give(first=FIRST)
    return store


@pytest.mark.parametrize(
    "labels",
    [
        {0: ["dog", "Cat"], 1: [], 2: None},
        {0: {"cat", "dog"}, 1: ()},
        pd.Series([("cat", "dog"), [], None]),
        pd.DataFrame({"row": [0, 1, 2], "tags": [["cat", "dog"], [], np.nan]}),
        pd.DataFrame({"row": [0, 0, 1], "tags": ["cat", "dog", "none"]}),
        pd.DataFrame({"row": [0, 1, 2], "cat": [1, 0, None], "dog": [True, False, None]}),
        [{0: ["cat", "dog"]}, pd.DataFrame({"row": [1], "tags": ["-"]})],
    ],
)
def test_labels_in_python(tmp_path, labels):
    assert has_tags(labels)
    assert Store(tmp_path).give(labels) == {0: (OLD, OLD), 1: ("none", OLD)}


@pytest.mark.parametrize(
    "labels",
    [
        None,
        {},
        {0: "a"},
        {0: ["a"]},
        pd.DataFrame({"row": [0], "class": "a", "tags": "b"}),
        "no.csv",
    ],
)
def test_labels_of_classes_have_no_tags(labels):
    assert not has_tags(labels)


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_as_labels(home, name):  # noqa: F811
    exports(home)
    target = f"{name.partition('/')[0]}/images" if name[:4] in ("yolo", "dark") else "images"
    labels = Store(home, target=target).give(name)
    assert has_tags(name) and [labels[row][0] for row in range(4)] == EXPECTED


@pytest.mark.parametrize("table", ["first", "renamed"])
def test_earlier_labels_stay_unknown_for_a_later_tag(store, table):
    earlier = {0: ("cat", OLD), 1: ("none", OLD)}
    grown = store.give(**{table: f"{FIRST}2,rust\n3,dog\n"})
    assert grown == earlier | {2: ("rust", ALL), 3: ("dog", ALL)}
    size = store.history.stat().st_size
    assert store.give(first=FIRST) == grown and store.history.stat().st_size == size


def test_a_new_tags_column_completes_the_labels_and_no_table_undoes_the_other(store, caplog):
    rust = "row,rust\n0,1\n1,0\n2,1\n3,\n"
    expected = {0: ("cat;rust", ALL), 1: ("none", ALL), 2: ("rust", "rust")}
    assert store.give(rust=rust) == expected
    assert store.give(first=FIRST) == store.give(rust=rust, first=FIRST) == expected
    assert "given labels" not in caplog.text
    assert store.give(first=FIRST.replace("cat", "dog"))[0] == ("dog;rust", ALL)
    assert store.give(rust="row,rust\n0,\n1,1\n")[0] == ("dog;rust", ALL)


def test_both_tables_at_once_give_what_they_give_in_turn(tmp_path):
    found = Store(tmp_path).give(first=FIRST, rust="row,rust\n0,1\n")
    assert found == {0: ("cat;rust", ALL), 1: ("none", OLD)}
    assert not Store(tmp_path).read().conflicts


def test_a_table_can_add_a_later_tag_and_take_it_back(store):
    assert store.give(first=FIRST.replace("cat", "cat;rust"))[0] == ("cat;rust", ALL)
    assert store.give(first=FIRST)[0] == ("cat", ALL)


def test_an_asked_column_says_what_a_row_answers(store):
    found = store.give(more="row,tags,asked\n0,none,rust\n2,cat,cat|rust\n")
    assert (found[0], found[2]) == (("cat", ALL), ("cat", "cat;rust"))


def test_a_correction_at_the_desk_outlasts_the_table_that_it_corrected(store, caplog):
    store.give(marks="row,rust\n0,1\n")
    store.at_desk(0, "cat", ALL)
    for _ in range(2):
        assert store.give(marks="row,rust,hole\n0,1,1\n")[0] == ("cat;hole", "cat;dog;hole;rust")
    assert "have been corrected" in caplog.text


def test_two_people_conflict_only_where_they_disagree(store):
    base = store.read().base_of(0)
    store.at_desk(0, "cat;rust", ALL, base)
    store.at_desk(0, "cat;hole", "cat;dog;hole", base)
    assert store.labels()[0] == ("cat;hole;rust", "cat;dog;hole;rust")
    assert not store.read().conflicts
    store.at_desk(0, "dog", ALL, base)
    store.write_tables(store.read(), store.folder)
    conflicts = pd.read_csv(file := store.folder / "label_conflicts.csv")
    assert conflicts[["tags", "stored_tags"]].values.tolist() == [["dog;hole", "cat;hole;rust"]]
    assert store.give(file)[0][0] == "dog;hole" and not store.read().conflicts


def test_a_tag_is_renamed_in_labels_and_in_what_they_answer(store):
    store.give(rust="row,rust\n0,1\n1,0\n")
    with store.editing() as state:
        state.rename("rust", "brown, flaky")
    asked = "brown, flaky;cat;dog"
    expected = {0: ("brown, flaky;cat", asked), 1: ("none", asked)}
    assert store.give(rust="row,rust\n0,1\n1,0\n") == expected
    assert store.read().added_classes == ["cat", "brown, flaky"]
    (store.folder / "other").mkdir()
    assert Store(store.folder / "other").give(store.table) == expected


def test_an_edit_of_labels_used_counts(store):
    table = pd.read_csv(store.table)
    assert table[["tags", "asked"]].values.tolist() == [["cat", OLD], ["none", OLD]]
    table.assign(tags=["Dog, cat", "none"], asked=[OLD, "dog"]).to_csv(store.table, index=False)
    assert store.labels() == {0: (OLD, OLD), 1: ("none", "dog")}


def test_a_slip_in_one_tag_is_refused(store):
    for table in ("row,tags\n2,cat;dogs\n", "row,dogs\n2,0\n"):
        with pytest.raises(FarfieldError, match="line 2: there is no class 'dogs'"):
            store.give(more=table)


def test_labels_of_one_class_say_nothing_of_later_tags(tmp_path):
    Store(tmp_path, SingleLabel()).give({0: "cat", 1: "dog"})
    found = Store(tmp_path).give({2: ["rust"]})
    assert found == {0: ("cat", OLD), 1: ("dog", OLD), 2: ("rust", ALL)}


@pytest.mark.parametrize("text", [FIRST, "row,cat,dog,note\n0,1,0,odd\n1,0,0,\n"])
def test_the_projects_table_keeps_what_is_unknown(tmp_path, text):
    (file := tmp_path / "labels.csv").write_text(text)
    with Store(tmp_path).editing() as state:
        follow_table(file, state)
        since = len(state.history.records)
        state.merge([Change("rust", row=2, base=(), asked=ALL, is_new_class=True)])
        update_table(file, state, since)
    assert "class" not in pd.read_csv(file)
    (tmp_path / "anew").mkdir()
    expected = {0: ("cat", OLD), 1: ("none", OLD), 2: ("rust", ALL)}
    assert Store(tmp_path / "anew").give(file) == expected
