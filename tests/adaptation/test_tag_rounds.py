"""Rounds of tags on the command line: the tables that one writes are labels for the next."""

import shutil

import pytest

import farfield
from farfield.cli import main
from tests.adaptation.conftest import CLASSES
from tests.tables import read_table


@pytest.fixture
def run(folders, tmp_path):
    def adapt(*more, out="result"):
        arguments = [*folders, "--out", tmp_path / out, "--backbone", "hog", *more]
        main(["adapt", *map(str, arguments)])
        return tmp_path / out

    return adapt


def test_a_results_tables_serve_as_labels(run, tmp_path):
    out = run("--tags", "--to-label", 2, "--sample", 0)
    asked = read_table(out / "to_label.csv")
    assert list(asked) == ["row", "path", "purpose", "tags", "fingerprint"]
    asked.assign(tags=[f"{CLASSES[2]}|{CLASSES[0]}", "-"]).to_csv(out / "to_label.csv", index=False)
    with pytest.raises(SystemExit, match="labels that would be lost"):
        run()
    run("--labels", out / "to_label.csv")
    used = read_table(out / "labels_used.csv").set_index("row").loc[asked["row"]]
    assert used["tags"].tolist() == [f"{CLASSES[0]};{CLASSES[2]}", "none"]

    (out / "round.json").unlink()  # The stored labels alone say that these are tags.
    predictions = read_table(run() / "predictions.csv")
    predictions.loc[0, "tags"] = ""
    predictions.to_csv(table := tmp_path / "checked.csv", index=False)
    used = read_table(run("--labels", table, out="other") / "labels_used.csv")
    assert used["tags"].tolist() == predictions["tags"].fillna("").replace("", "none").tolist()

    run("--forget-labels")
    assert "class" in read_table(out / "predictions.csv")
    assert len(read_table(out / "labels_forgotten_1.csv")["tags"]) == 2


def test_a_new_tags_column_completes_the_targets_class_folders(folders, tmp_path):
    target = shutil.copytree(folders[0], tmp_path / "sorted")
    files = sorted((target / CLASSES[2]).iterdir())
    rows = "".join(f"{file},{n % 2}\n" for n, file in enumerate(files))
    (table := tmp_path / "rust.csv").write_text(f"path,rust\n{rows}", encoding="utf-8")
    result = farfield.adapt(None, target, table, backbone="hog", classes=CLASSES)
    labels = {result.predictions["path"][row]: e for row, e in result.assessment.labels.items()}
    assert [labels[str(file)].name for file in files[:2]] == [CLASSES[2], f"{CLASSES[2]};rust"]
    assert sum("rust" in each.asked for each in labels.values()) == len(files) < len(labels)
