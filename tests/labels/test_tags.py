"""Labels of tags in the store: what each one answers, and what stays unknown."""

import numpy as np
import pandas as pd
import pytest

import farfield
from farfield import FarfieldError
from tests import seams
from tests.adaptation.desks import tab_at_desk
from tests.datasets.test_tags import EXPECTED, EXPORTS, exports, has_learned, home, model_of  # noqa: F401
from tests.tables import read_table

OLD, ALL = "cat;dog", "cat;dog;rust"
FIRST = "row,tags\n0,cat\n1,none\n"


class Store:
    """The rounds that are saved in one folder, on five samples."""

    def __init__(self, root):
        np.save(root / "target.npy", np.eye(5))
        self.root, self.folder = root, root / "result"
        self.table = self.folder / "labels_used.csv"
        self.history = self.folder / "label_history.jsonl"

    def adapt(self, labels=None, **options):
        options |= {"classes": "cat,dog", "earlier": self.folder}
        return farfield.adapt(None, self.root / "target.npy", labels, **options)

    def give(self, labels=None, **tables):
        for name, text in tables.items():
            (self.root / f"{name}.csv").write_text(text)
        self.adapt([self.root / f"{name}.csv" for name in tables] or labels).save(self.folder)
        return self.labels()

    def labels(self):
        return {each.row: (each.tags, each.asked) for each in read_table(self.table).itertuples()}

    def conflicts(self):
        file = self.folder / "label_conflicts.csv"
        return pd.read_csv(file)[["tags", "stored_tags"]].values.tolist() if file.exists() else []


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
    assert Store(tmp_path).give(labels) == {0: (OLD, OLD), 1: ("none", OLD)}


@pytest.mark.parametrize(
    "labels",
    [
        None,
        {},
        {0: "a"},
        {0: ["a"]},
        pd.DataFrame({"row": [0], "class": "a", "tags": "b"}),
    ],
)
def test_labels_of_classes_have_no_tags(tmp_path, labels):
    assert "class" in Store(tmp_path).adapt(labels).predictions


def test_a_missing_table_is_named(tmp_path):
    with pytest.raises(FarfieldError, match="no.csv"):
        Store(tmp_path).adapt(tmp_path / "no.csv")


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_as_labels(home, name):  # noqa: F811
    exports(home)
    target = f"{name.partition('/')[0]}/images" if name[:4] in ("yolo", "dark") else "images"
    assert has_learned(model_of(None, target, labels=name), EXPECTED, in_target=True)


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
    found = (store := Store(tmp_path)).give(first=FIRST, rust="row,rust\n0,1\n")
    assert found == {0: ("cat;rust", ALL), 1: ("none", OLD)}
    assert not store.conflicts()


def test_a_table_can_add_a_later_tag_and_take_it_back(store):
    assert store.give(first=FIRST.replace("cat", "cat;rust"))[0] == ("cat;rust", ALL)
    assert store.give(first=FIRST)[0] == ("cat", ALL)


def test_an_asked_column_says_what_a_row_answers(store):
    found = store.give(more="row,tags,asked\n0,none,rust\n2,cat,cat|rust\n")
    assert (found[0], found[2]) == (("cat", ALL), ("cat", "cat;rust"))


def test_a_correction_at_the_desk_outlasts_the_table_that_it_corrected(store, caplog):
    store.give(marks="row,rust\n0,1\n")
    with tab_at_desk(store.folder) as tab:
        tab.label({0: "cat"}, ALL)
    for _ in range(2):
        assert store.give(marks="row,rust,hole\n0,1,1\n")[0] == ("cat;hole", "cat;dog;hole;rust")
    assert "have been corrected" in caplog.text


def test_two_people_conflict_only_where_they_disagree(store):
    with tab_at_desk(store.folder) as tab:
        seen = tab.ask("state")
        tab.label({0: "cat;rust"}, ALL, seen)
        tab.label({0: "cat;hole"}, "cat;dog;hole", seen)
        assert not tab.ask("state")["conflicts"]
        tab.label({0: "dog"}, ALL, seen)
    assert store.labels()[0] == ("cat;hole;rust", "cat;dog;hole;rust")
    assert store.conflicts() == [["dog;hole", "cat;hole;rust"]]
    assert store.give(store.folder / "label_conflicts.csv")[0][0] == "dog;hole"
    assert not store.conflicts()


def test_a_tag_is_renamed_in_labels_and_in_what_they_answer(store):
    store.give(rust="row,rust\n0,1\n1,0\n")
    with tab_at_desk(store.folder) as tab:
        tab.ask("rename", {"from": "rust", "to": "brown, flaky"})
    asked = "brown, flaky;cat;dog"
    expected = {0: ("brown, flaky;cat", asked), 1: ("none", asked)}
    assert store.give(rust="row,rust\n0,1\n1,0\n") == expected
    assert store.adapt().model.classes == ["brown, flaky", "cat", "dog"]
    (store.root / "other").mkdir()
    assert Store(store.root / "other").give(store.table) == expected


def test_an_edit_of_labels_used_counts(store):
    table = pd.read_csv(store.table)
    assert table[["tags", "asked"]].values.tolist() == [["cat", OLD], ["none", OLD]]
    table.assign(tags=["Dog, cat", "none"], asked=[OLD, "dog"]).to_csv(store.table, index=False)
    assert store.give() == {0: (OLD, OLD), 1: ("none", "dog")}


def test_a_slip_in_one_tag_is_refused(store):
    for table in ("row,tags\n2,cat;dogs\n", "row,dogs\n2,0\n"):
        with pytest.raises(FarfieldError, match="line 2: there is no class 'dogs'"):
            store.give(more=table)


def test_labels_of_one_class_say_nothing_of_later_tags(tmp_path):
    (store := Store(tmp_path)).adapt({0: "cat", 1: "dog"}).save(store.folder)
    store.adapt({2: ["rust"]}, tags=True).save(store.folder)
    found = store.labels()
    assert found == {0: ("cat", OLD), 1: ("dog", OLD), 2: ("rust", ALL)}


@pytest.mark.parametrize("text", [FIRST, "row,cat,dog,note\n0,1,0,odd\n1,0,0,\n"])
def test_the_projects_table_keeps_what_is_unknown(tmp_path, monkeypatch, text):
    monkeypatch.chdir(tmp_path)
    anew = Store(tmp_path)
    (file := tmp_path / "labels.csv").write_text(text)
    deploy = "{source: none, target: target.npy, labels: labels.csv, classes: [cat, dog]}"
    (tmp_path / "params.yaml").write_text(f"deploy: {deploy}\ncompute: {{workers: 1}}")
    seams.run_stage("deploy")
    with tab_at_desk("models/deploy") as tab:
        tab.label({2: "rust"}, ALL)
    assert "class" not in pd.read_csv(file)
    assert anew.give(file) == {0: ("cat", OLD), 1: ("none", OLD), 2: ("rust", ALL)}
