"""No round loses a label."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import farfield
from farfield.cli import main
from tests.adaptation.conftest import CLASSES
from tests.support import ROOT
from tests.tables import read_table

pytestmark = pytest.mark.slow  # It fits many whole models of images.


class Home:
    """A target of 12 images, and a result that holds labels for six of them."""

    def __init__(self, folders, root):
        self.source, self.target, self.out = folders[0], root / "new", root / "result"
        self.target.mkdir()
        for file in sorted(folders[1].rglob("*.png"))[:12]:
            shutil.copy(file, self.target)
        self.table = self.out / "labels_used.csv"
        self.round(self.labels(range(6)))

    def labels(self, rows):
        return {f"{row:02}.png": CLASSES[row % 3] for row in rows}

    def adapt(self, labels=None, target=None, **options):
        options = {"backbone": "hog", "earlier": self.out} | options
        return farfield.adapt(self.source, target or self.target, labels, **options)

    def round(self, labels=None, target=None, **options):
        (result := self.adapt(labels, target, **options)).save(self.out)
        return result.metrics()["train_labels"]

    def command(self, *more):
        folders = self.source, self.target, "--out", self.out
        main(list(map(str, ["adapt", *folders, "--backbone", "hog", *more])))

    def stored(self):
        return len(read_table(self.table))


@pytest.fixture
def home(folders, tmp_path):
    return Home(folders, tmp_path)


def test_a_round_on_a_part_of_the_target_keeps_the_other_labels(home):
    assert home.round(target=sorted(home.target.iterdir())[4:]) == 2
    assert (home.stored(), home.round()) == (6, 6)


def test_saving_without_the_earlier_labels_keeps_them_and_says_so(home, caplog):
    assert home.round(home.labels([7]), earlier=None) == 1
    assert "did not learn from" in caplog.text and home.round() == 7


def test_labels_follow_a_result_into_another_folder(home, tmp_path):
    home.adapt(target=sorted(home.target.iterdir())[4:]).save(tmp_path / "other")
    assert home.adapt(earlier=tmp_path / "other").metrics()["train_labels"] == 6


def test_a_file_that_is_unreadable_for_one_round_keeps_its_label(home):
    content = (file := home.target / "00.png").read_bytes()
    file.write_bytes(content[:20])
    assert home.round(skip_unreadable=True) == 5
    file.unlink()
    (home.target / "back.png").write_bytes(content)
    assert (home.round(), home.stored()) == (6, 6)


def test_files_with_new_metadata_keep_their_labels(home):
    (note := Image.Exif())[270] = "seen"
    for file in home.target.iterdir():
        Image.open(file).copy().save(file, exif=note)
    assert (home.round(), home.stored()) == (6, 6)
    assert home.round(target=home.target.rename(home.target.with_name("moved"))) == 6
    assert home.stored() == 6


def test_files_that_swap_names_take_their_labels_along(home):
    first, second, spare = (home.target / name for name in ("00.png", "01.png", "spare"))
    first.rename(spare), second.rename(first), spare.rename(second)
    home.round()
    assert read_table(home.table)["class"].tolist()[:3] == [CLASSES[1], CLASSES[0], CLASSES[2]]


def test_two_runs_into_one_folder_keep_each_others_labels_and_corrections(home):
    first = home.adapt(home.labels([6]) | {"00.png": CLASSES[1]})
    second = home.adapt(home.labels([7]) | {"06.png": ""})
    first.save(home.out)
    second.save(home.out)
    assert home.stored() == 8 and read_table(home.table)["class"][0] == CLASSES[1]


def test_an_empty_class_withdraws_and_forgetting_keeps_a_copy(home, capsys):
    assert (home.round({"00.png": "", "01.png": CLASSES[1]}), home.stored()) == (5, 5)
    home.command("--forget-labels")
    assert "labels_forgotten_1.csv" in capsys.readouterr().out and home.round() == 0
    assert home.round(home.out / "labels_forgotten_1.csv") == 5


@pytest.mark.parametrize("fault", [Path.unlink, lambda file: file.write_bytes(b"damaged")])
def test_a_moved_or_damaged_model_does_not_lock_the_folder(home, fault):
    fault(home.out / "model.safetensors")
    assert home.round() == 6 and farfield.load(home.out).classes


def test_the_label_of_an_absent_file_is_a_warning_and_waits_for_the_file(home, folders, caplog):
    assert home.round(home.labels([6, 13])) == 7 and "the target has no '13.png'" in caplog.text
    shutil.copy(folders[1] / "2026/13.png", home.target)
    assert (home.round(), home.stored()) == (8, 8)


def test_a_filled_to_label_csv_is_taken_after_the_target_changed(home, folders):
    asked = read_table(file := home.out / "to_label.csv")
    asked.assign(**{"class": np.array(CLASSES)[asked["row"] % 3]}).to_csv(file, index=False)
    shutil.copy(folders[1] / "2026/13.png", home.target / "0.png")
    Path(asked["path"][0]).unlink()
    home.command("--labels", file)
    assert home.stored() == 6 + len(asked)


def test_edits_of_the_table_count_in_any_letter_case(home):
    table = read_table(home.table)
    table.loc[0, "purpose"], table.loc[1, "class"] = "Check", ""
    table.to_csv(home.table, sep=";", index=False)
    assert home.round() == 4 and home.adapt().accuracy.count == 1


@pytest.mark.parametrize(
    "spoil",
    [lambda text: b"", lambda text: text[:-30], lambda text: b"\xff\xfe" + text, bytes.swapcase],
)
def test_a_damaged_table_is_made_again_from_the_history_or_named(home, spoil, caplog):
    home.table.write_bytes(damaged := spoil(home.table.read_bytes()))
    history = (home.out / "label_history.jsonl").rename(home.out / "away")
    with pytest.raises(farfield.FarfieldError, match="labels_used.csv is damaged"):
        home.adapt()
    history.rename(home.out / "label_history.jsonl")
    assert (home.round(), home.stored()) == (6, 6) and "is damaged" in caplog.text
    assert (home.out / "labels_damaged_1.csv").read_bytes() == damaged


def test_a_torn_line_of_the_history_is_mended_from_the_table(home):
    (file := home.out / "label_history.jsonl").write_bytes(file.read_bytes()[:-40])
    assert home.round(home.labels([6])) == 7
    home.table.unlink()
    assert home.round() == 7


def test_a_later_version_is_refused(home):
    pd.read_csv(home.table).assign(version=99).to_csv(home.table, index=False)
    with pytest.raises(farfield.FarfieldError, match="a later Farfield"):
        home.adapt()


@pytest.mark.parametrize("name", ["predictions.csv", "index.html", "model.safetensors"])
def test_a_file_that_cannot_be_replaced_leaves_the_old_result_whole(home, name, monkeypatch):
    def files():
        kept = ("label_history.jsonl", ".lock")
        return {
            file.name: file.read_bytes() for file in home.out.iterdir() if file.name not in kept
        }

    def replace(source, target):
        if Path(target) == home.out / name:
            raise PermissionError(13, "Permission denied")
        return plain(source, target)

    before, plain = files(), os.replace
    (home.out / ".partial-7ffffff0-0123abcd-predictions.csv").write_text("of a killed run")
    with monkeypatch.context() as patch, pytest.raises(farfield.FarfieldError, match="close it"):
        patch.setattr(os, "replace", replace)
        home.round(home.labels([6]))
    assert files() == before and home.round() == 7


def classes_of(home):
    return read_table(home.table).set_index("path")["class"].to_dict()


def test_the_same_table_again_does_not_undo_a_correction(home, tmp_path, caplog):
    (table := tmp_path / "labels.csv").write_text(f"path,class\n00.png,{CLASSES[1]}\n", "utf-8")
    home.round(table)
    assert "change 1 stored" in caplog.text
    home.round({"00.png": CLASSES[2]})
    home.round(table)
    assert list(classes_of(home).values())[0] == CLASSES[2]


def test_a_table_without_purposes_keeps_the_stored_purpose_and_group(home):
    label = {"path": ["07.png"], "class": CLASSES[1]}
    home.round(pd.DataFrame(label | {"purpose": "check", "group": "g"}))
    home.round(pd.DataFrame(label))
    assert read_table(home.table).iloc[-1][["purpose", "group"]].tolist() == ["check", "g"]


def test_unanswered_suggestions_withdraw_nothing(home, tmp_path):
    (table := tmp_path / "to_label.csv").write_text("path,class\n00.png,\n")
    assert home.round(table) == 6


def test_a_correction_for_an_absent_file_waits_for_it(home, tmp_path):
    name = next(iter(classes_of(home)))
    (home.target / "00.png").rename(tmp_path / "away.png")
    home.round({name: CLASSES[2], "07.png": CLASSES[1]})
    (tmp_path / "away.png").rename(home.target / "00.png")
    assert (home.round(), home.stored(), classes_of(home)[name]) == (7, 7, CLASSES[2])


def test_a_path_outside_the_target_counts_only_for_a_copy(home, tmp_path):
    shutil.copytree(home.target, other := tmp_path / "other/new")
    shutil.copy(other / "00.png", other / "08.png")
    assert home.round({other / "07.png": CLASSES[1], other / "08.png": CLASSES[2]}) == 7


def test_a_stores_table_is_read_by_content_and_to_the_letter(tmp_path):
    features, names = np.random.default_rng(0).normal(size=(9, 4)), ["nan", "1.0", "unlabeled"]
    source = features + 1, ["a", "b", "c"] * 3
    farfield.adapt(source, features, dict(enumerate(names)), new_classes=names).save(tmp_path)
    farfield.adapt(source, features[::-1], tmp_path / "labels_used.csv").save(tmp_path / "next")
    found = dict(read_table(tmp_path / "next/labels_used.csv")[["row", "class"]].to_numpy())
    assert found == dict(zip((8, 7, 6), names, strict=True))


def table_of(path, *rows, head="path,class"):
    path.write_text("\n".join([head, *(",".join(map(str, row)) for row in rows), ""]), "utf-8")
    return path


def class_of(home, name):
    return {Path(path).name: each for path, each in classes_of(home).items()}.get(name)


def another_picture(folders, home, name, number):
    shutil.copy(folders[1] / f"2026/{number:02}.png", home.target / name)


@pytest.mark.parametrize("again", [False, True])
def test_a_label_never_passes_to_another_picture_of_the_same_name(
    home, folders, tmp_path, caplog, again
):
    table = table_of(tmp_path / "labels.csv", ("07.png", CLASSES[1]), ("08.png", CLASSES[2]))
    home.round(table)
    another_picture(folders, home, "07.png", 40)
    assert home.round(table if again else None) == 7 and "another picture" in caplog.text
    another_picture(folders, home, "back.png", 7)
    assert home.round(table if again else None) == 8 and class_of(home, "back.png") == CLASSES[1]


@pytest.mark.parametrize("name", ["00.png", "00.jpg"])
def test_a_picture_that_is_resized_and_saved_as_jpeg_keeps_its_label(home, name):
    image = Image.open(file := home.target / "00.png").copy()
    file.unlink()
    image.resize((3 * image.width, 3 * image.height)).save(home.target / name, "JPEG", quality=85)
    assert home.round() == 6 and class_of(home, name) == CLASSES[0]


def test_a_fixed_cameras_next_picture_does_not_inherit_a_label(folders, tmp_path):
    (target := tmp_path / "new").mkdir()

    def shoot(name, seed):
        noise = np.random.default_rng(seed).normal(0, 4, (48, 48))
        Image.fromarray((np.linspace(60, 190, 48) + noise).astype("u1")).save(target / name)

    for number in range(12):
        shoot(f"{number}.png", number)
    farfield.adapt(folders[0], target, {"0.png": CLASSES[0]}, backbone="hog").save(tmp_path / "out")
    shoot("0.png", 99)
    assert not farfield.adapt(folders[0], target, earlier=tmp_path / "out").metrics()[
        "train_labels"
    ]


def test_an_absent_path_does_not_match_its_namesake_in_a_subfolder(home, folders, caplog):
    (home.target / "card2").mkdir()
    another_picture(folders, home, "card2/13.png", 41)
    for absent in ("13.png", home.target / "13.png"):
        assert home.round(home.labels([6, 7]) | {absent: CLASSES[1]}) == 8
    assert "the target has no '13.png'" in caplog.text


def test_several_tables_all_count_and_a_disagreement_is_a_conflict(home, tmp_path, capsys):
    first = table_of(tmp_path / "a.csv", ("06.png", CLASSES[0]), ("08.png", CLASSES[2]))
    second = table_of(tmp_path / "b.csv", ("07.png", CLASSES[1]), ("08.png", CLASSES[0]))
    for _ in range(2):
        home.command("--labels", first, "--labels", second)
        assert home.stored() == 9 and class_of(home, "08.png") == CLASSES[2]
        assert "conflict with a newer change: 1" in capsys.readouterr().out
    home.command("--labels", conflicts := home.out / "label_conflicts.csv")
    assert class_of(home, "08.png") == CLASSES[0] and not conflicts.exists()


def test_a_run_does_not_turn_back_what_was_corrected_while_it_was_fitting(home, tmp_path):
    table = table_of(tmp_path / "a.csv", ("00.png", CLASSES[0]), ("01.png", CLASSES[0]))
    slow = home.adapt(table)
    home.round({"00.png": CLASSES[2], "01.png": CLASSES[2]})
    slow.save(home.out)
    assert class_of(home, "00.png") == class_of(home, "01.png") == CLASSES[2]
    assert read_table(home.out / "label_conflicts.csv")["class"].tolist() == [CLASSES[0]]


def test_a_table_that_has_grown_does_not_undo_a_correction_but_may_correct_itself(home, tmp_path):
    rows = [("06.png", CLASSES[0]), ("07.png", CLASSES[1]), ("09.png", "")]
    home.round(table := table_of(tmp_path / "a.csv", *rows))
    home.round({"06.png": CLASSES[2], "09.png": CLASSES[0]})
    for name in CLASSES[2], CLASSES[1]:
        home.round(table_of(table, rows[0], ("07.png", name), rows[2], ("08.png", CLASSES[2])))
        found = [class_of(home, f"0{row}.png") for row in (6, 7, 8, 9)]
        assert found == [CLASSES[2], name, CLASSES[2], CLASSES[0]]


def test_a_slip_typed_into_the_stored_table_is_refused(home):
    read_table(home.table).replace("dög", "dgö").to_csv(home.table, index=False)
    with pytest.raises(farfield.FarfieldError, match="labels_used.csv, line 4.*nearest is 'dög'"):
        home.round()


def test_another_results_table_is_refused_though_the_names_match(home, folders, tmp_path):
    asked = read_table(home.out / "to_label.csv").assign(**{"class": CLASSES[0]})
    asked.to_csv(table := tmp_path / "answers.csv", index=False)
    for number in range(6, 12):
        another_picture(folders, home, f"{number:02}.png", number + 30)
    with pytest.raises(farfield.FarfieldError, match="given to another picture"):
        home.adapt(table)


def test_settings_carry_over_until_they_are_dropped(home, caplog):
    home.command("--accuracy", "0.9", "--shares", "even")
    main(["adapt", str(home.source), str(home.target), "--out", str(home.out)])
    assert "backbone hog; shares even; accuracy 0.9" in caplog.text
    assert "review" in read_table(home.out / "predictions.csv")
    home.command("--accuracy", "default")
    assert "review" not in read_table(home.out / "predictions.csv")


def test_a_random_draw_stays_with_its_sample(home, tmp_path):
    asked = read_table(home.out / "to_label.csv").query("purpose == 'sample'")
    answers = {path: CLASSES[row % 3] for row, path in asked[["row", "path"]].to_numpy()}
    home.round(asked.assign(**{"class": answers.values()}))
    home.round(dict.fromkeys(answers, ""))
    assert home.adapt().accuracy is None
    home.round(
        pd.DataFrame({"path": answers.keys(), "class": answers.values(), "purpose": "train"})
    )
    assert home.adapt().metrics()["sample_labels"] == len(asked) == 2


def test_a_shuffled_series_beside_a_list_is_refused(home):
    files, labels = sorted(home.target.iterdir()), pd.Series(CLASSES * 4)[::-1]
    with pytest.raises(farfield.FarfieldError, match="index is not in order"):
        home.adapt(labels, files)


@pytest.mark.parametrize("lost", ["labels_used.csv", "label_history.jsonl"])
@pytest.mark.parametrize("release", ["8f0728e", "1abcf20"])
def test_a_releases_labels_and_settings_open(release, lost, tmp_path, monkeypatch):
    released, without = ROOT / "tests/released", shutil.ignore_patterns("result")
    monkeypatch.chdir(shutil.copytree(released / "8f0728e", tmp_path / "parts", ignore=without))
    shutil.copytree(released / release / "result", "result")
    columns = ["path", "class", "purpose"]
    before = read_table(table := Path("result/labels_used.csv"))[columns]
    Path("result", lost).unlink()
    main(["adapt", "labeled", "new", "--out", "result"])
    assert read_table(table)[columns].equals(before)
    settings = json.loads(Path("result/round.json").read_text())["settings"]
    assert (settings["backbone"], settings["recall"]) == ("hog", "cracked=0.6")


def test_a_filled_to_label_csv_may_correct_itself_but_not_someone_else(home, tmp_path):
    asked = read_table(home.out / "to_label.csv")[:2]
    first, second = (Path(path).name for path in asked["path"])
    home.round({first: CLASSES[0]})
    for name in CLASSES[1:]:
        asked.assign(**{"class": name}).to_csv(table := tmp_path / "answers.csv", index=False)
        home.round(table)
        assert (class_of(home, first), class_of(home, second)) == (CLASSES[0], name)
        assert read_table(home.out / "label_conflicts.csv")["class"].iloc[-1] == name


def test_class_folders_stay_labels_when_other_classes_are_added(folders, tmp_path):
    farfield.adapt(None, folders[0], {0: "owl"}, backbone="hog").save(tmp_path)
    result = farfield.adapt(None, folders[0], {1: "moth"}, earlier=tmp_path)
    assert set(result.model.classes) == {*CLASSES, "owl", "moth"}


def test_a_table_far_longer_than_the_target_is_refused(home, tmp_path):
    rows = ((f"{number}.jpg", "dög") for number in range(100_100))
    with pytest.raises(farfield.FarfieldError, match="100,100"):
        home.adapt(table_of(tmp_path / "other.csv", *rows))


def test_an_answer_for_a_skipped_sample_is_not_overwritten(home):
    file = home.out / "to_label.csv"
    drawn = read_table(file).query("purpose == 'sample'")
    home.round(drawn.assign(**{"class": ["", CLASSES[0]]}))
    again = read_table(file).query("row == @drawn.row.iloc[0]")
    again.assign(**{"class": CLASSES[1]}).to_csv(file, index=False)
    with pytest.raises(farfield.FarfieldError, match="labels that would be lost"):
        home.round()
    home.round(file)
    assert classes_of(home)[again["path"].item()] == CLASSES[1]
