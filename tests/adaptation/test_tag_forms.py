"""Tags in the forms that tables, labeling programs and scikit-learn give them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.sparse import csr_matrix
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import farfield
from farfield import AdaptiveClassifier, FarfieldError
from farfield.cli import main
from tests.support import noise_images
from tests.tables import read_table

NAMES = ["a", "b", "c"]
RNG = np.random.default_rng(0)
HAS = (RNG.random((200, 3)) < [0.5, 0.3, 0.2]).astype(int)
FEATURES = HAS @ RNG.normal(size=(3, 16)) + RNG.normal(0, 0.3, (200, 16))
LISTS = [[name for name, has in zip(NAMES, row, strict=True) if has] for row in HAS]
PARTLY_KNOWN = np.where(np.arange(200)[:, None] % 3 == np.arange(3), -1, HAS)


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("new").mkdir()
    for name, pixels in zip("abcd", noise_images(4), strict=True):
        Image.fromarray(np.asarray(pixels)).save(f"new/{name}.png")


def written(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str) else json.dumps(content)
    Path(name).write_text(text, encoding="utf-8")
    return name


def used(labels, column="tags", **settings):
    """A column of the labels that a result stores, by each image's letter."""
    farfield.adapt(None, "new", labels, backbone="hog", **settings).save("result")
    table = read_table(Path("result/labels_used.csv"))
    shutil.rmtree("result")
    return dict(zip((Path(path).stem for path in table["path"]), table[column], strict=True))


def right(result, names=NAMES):
    given = [[name in tags.split(";") for name in names] for tags in result.predictions["tags"]]
    return (np.array(given) == HAS[:, : len(names)]).mean()


@pytest.mark.parametrize(("both", "none"), [("cat，dog", "–"), ("cat；dog", "nothing")])
def test_other_keyboards_separators_and_words_for_no_tags(home, both, none):
    table = written("t.csv", f"path,tags\na.png,{both}\nb.png,dog\nc.png,{none}")
    assert used(table) == {"a": "cat;dog", "b": "dog", "c": "none"}


def test_a_slash_between_two_tags_is_refused_unless_it_is_a_name(home):
    table = written("t.csv", "path,tags\na.png,cat/dog\nb.png,dog\nc.png,cat")
    with pytest.raises(FarfieldError, match="'cat/dog' could be one tag or several"):
        used(table)
    assert used(table, new_classes=["cat/dog"])["a"] == "cat/dog"


def test_a_row_for_each_tag_may_say_that_it_is_absent(home):
    rows = "a.png,cat,1\na.png,dog,0\nb.png,dog,1\nc.png,cat,0\nd.png,cat,"
    table = written("t.csv", f"path,tag,present\n{rows}")
    assert used(table) == {"a": "cat", "b": "dog", "c": "none"}
    assert used(table, "asked") == {"a": "cat;dog", "b": "dog", "c": "cat"}


def test_a_later_tags_column_may_stand_beside_the_lists(home, caplog):
    def adapt(*more):
        main(["adapt", "new", "--backbone", "hog", *more])
        return read_table(Path("result/labels_used.csv"))

    table = adapt("--labels", written("t.csv", "path,tags\na.png,cat;dog\nb.png,dog\nc.png,none"))
    table.assign(rust=["1", "0", ""]).to_csv("t.csv", index=False)
    assert "rust" not in adapt("--labels", "t.csv")["tags"][0]
    assert "not read as tags: rust" in caplog.text
    table = adapt("--labels", "t.csv", "--classes", "rust").sort_values("path")
    assert table["tags"].tolist() == ["cat;dog;rust", "dog", "none"]
    assert table["asked"].tolist() == ["cat;dog;rust", "cat;dog;rust", "cat;dog"]


def test_a_column_that_contradicts_the_list_is_refused(home):
    with pytest.raises(FarfieldError, match="line 2: the tags list 'cat', but its column says '0'"):
        used(written("t.csv", "path,tags,cat\na.png,cat;dog,0\nb.png,cat,1"))


def test_a_targets_column_of_flags_leaves_classes_as_they_are(home):
    target = written("new.csv", "path,flash\nnew/a.png,1\nnew/b.png,0\nnew/c.png,1\nnew/d.png,0")
    labels = written("t.csv", "path,class\nnew/a.png,cat\nnew/b.png,dog")
    for more in (["--labels", labels], []):
        main(["adapt", target, "--backbone", "hog", *more])
        assert read_table(Path("result/predictions.csv"))["class"][:2].tolist() == ["cat", "dog"]


def annotation(name, day, choice, **more):
    details = {"annotator": day, "annotation_id": day, "updated_at": f"2024-01-0{day}T10:00:00Z"}
    record = {"image": f"/data/upload/1/5e0c91a0-{name}.png", "id": ord(name)} | details | more
    return record | ({"choice": choice} if choice else {})


@pytest.mark.parametrize("name", ["export.json", "export.csv"])
def test_label_studios_latest_annotation_counts_and_a_skipped_one_does_not(home, name):
    both = {"choices": ["cat", "dog"]}
    records = [
        annotation("a", 2, both if name.endswith("json") else json.dumps(both)),
        annotation("a", 1, "fox"),
        annotation("b", 3, "bolt, rusty"),
        annotation("b", 4, None, was_cancelled=True),
        annotation("c", 5, None, was_cancelled=True),
        annotation("d", 6, None),
    ]
    written(name, records if name.endswith("json") else pd.DataFrame(records).to_csv(index=False))
    assert used(name) == {"a": "cat;dog", "b": "bolt, rusty", "d": "none"}


def test_an_empty_annotation_among_single_choices_makes_no_tags(home):
    records = [annotation("a", 1, "cat"), annotation("b", 2, "dog"), annotation("c", 3, None)]
    assert used(written("export.json", records), "class") == {"a": "cat", "b": "dog"}
    assert used("export.json", tags=True) == {"a": "cat", "b": "dog", "c": "none"}


def yolo(naming, images, labels):
    text = "path: ../set\nnames: [cat, dog]" if naming.endswith("yaml") else "cat\ndog"
    written(naming, text)
    for name, numbers in {"a": [0, 1], "b": [1], "c": []}.items():
        written(f"{labels}/{name}.txt", "".join(f"{n} 0.5 0.5 0.1 0.1\n" for n in numbers))
    if images:
        shutil.copytree("new", images, dirs_exist_ok=True)


@pytest.mark.parametrize(
    ("given", "naming", "images", "labels"),
    [
        ("set", "set/data.yaml", "set/images/train", "set/labels/train"),
        ("config/set.yaml", "config/set.yaml", "set/train/images", "set/train/labels"),
        ("set", "set/obj.names", "set/obj_train_data", "set/obj_train_data"),
        ("set", "set/classes.txt", "set", "set"),
        ("set", "set/classes.txt", None, "set/labels"),
    ],
)
def test_each_layout_of_yolo(home, caplog, given, naming, images, labels):
    yolo(naming, images, labels)
    assert used(given) == {"a": "cat;dog", "b": "dog", "c": "none"}
    assert ("1 images have no label file" in caplog.text) == bool(images)


def test_an_export_in_an_archive_or_a_folder_is_pointed_out(home):
    yolo("set/data.yaml", "set/images", "set/labels")
    with pytest.raises(FarfieldError, match="set.zip is a YOLO export: unpack it"):
        farfield.adapt(shutil.make_archive("set", "zip", "set"), "new", backbone="hog")
    written("new/_annotations.coco.json", {})
    for source, labels in ("new", None), (None, "new"):
        with pytest.raises(FarfieldError, match="give new._annotations.coco.json"):
            farfield.adapt(source, "new", labels, backbone="hog", tags=True)


@pytest.mark.parametrize("matrix", [csr_matrix(HAS), PARTLY_KNOWN, 2 * HAS - 1])
def test_a_sources_matrix(matrix):
    assert right(farfield.adapt((FEATURES, matrix), FEATURES, classes=NAMES)) > 0.97


@pytest.mark.parametrize("column", [HAS[:, :1], pd.DataFrame({"a": HAS[:, 0]})])
def test_a_matrix_of_one_tag(column):
    result = farfield.adapt((FEATURES, column), FEATURES, classes=["a"], tags=True)
    assert result.model.classes == ["a"] and right(result, ["a"]) > 0.97


@pytest.mark.parametrize(
    "labels",
    [
        pd.DataFrame({"tags": LISTS[:60]}),
        pd.Series([";".join(each) or "none" for each in LISTS[:60]], name="tags"),
    ],
)
def test_an_index_names_the_samples_of_a_column_tags(labels):
    assert right(farfield.adapt(None, FEATURES, labels)) > 0.9


def test_a_mapping_may_give_a_mark_for_each_tag():
    labels = pd.DataFrame(HAS[:60], columns=NAMES).to_dict("index")
    assert right(farfield.adapt(None, FEATURES, labels, tags=True)) > 0.9


def test_marks_without_their_names_are_refused():
    with pytest.raises(FarfieldError, match="a 1 or a 0 for each tag"):
        farfield.adapt(None, FEATURES, dict(enumerate(HAS)), classes=NAMES)
    with pytest.raises(FarfieldError, match="3 columns, but 2 classes"):
        farfield.adapt((FEATURES, HAS), FEATURES, classes=NAMES[:2])


SCORES = pd.DataFrame(0.1 + 0.8 * HAS, columns=NAMES)


@pytest.mark.parametrize(
    "teacher", [SCORES[["a"]], SCORES * 100, SCORES.assign(d=1 - SCORES["a"]), 8 * SCORES - 4]
)
def test_a_teachers_scores_of_tags_need_no_sum(teacher):
    result = farfield.adapt(None, FEATURES, teacher=teacher, tags=True)
    assert result.model.classes == list(teacher) and right(result, list(teacher)[:3]) > 0.97


def test_a_results_predictions_serve_as_a_teacher(tmp_path):
    farfield.adapt((FEATURES, LISTS), FEATURES).save(tmp_path)
    teacher = tmp_path / "predictions.csv"
    assert right(farfield.adapt(None, FEATURES, teacher=teacher, tags=True)) > 0.97


def test_a_tag_of_which_nothing_is_known_is_not_given():
    labels = pd.DataFrame(HAS[:-61:-1], columns=NAMES)  # Wrong labels flatten all the scores.
    result = farfield.adapt(None, FEATURES, labels, classes=["crane"], tags=True)
    assert result.predictions["score_crane"].min() > 0.25
    assert not result.predictions["tags"].str.contains("crane").any()


def test_the_summary_of_random_labels_without_a_tag():
    labels = pd.DataFrame({"row": range(20), "tags": "none", "purpose": "sample"})
    summary = str(farfield.adapt(None, FEATURES, labels, classes=["a"]))
    assert "The random labels have no tags" in summary and "from the lowest: ." not in summary


@pytest.mark.parametrize(
    "y",
    [
        HAS,
        csr_matrix(HAS),
        PARTLY_KNOWN,
        pd.DataFrame(HAS, columns=["cat", "cats", "no tags"]).astype({"cat": bool}),
        pd.DataFrame(HAS, columns=NAMES).astype("Int64").mask(PARTLY_KNOWN < 0),
    ],
)
def test_the_estimator_learns_tags_from_a_source_alone(y):
    pipeline = make_pipeline(StandardScaler(), AdaptiveClassifier())
    assert pipeline.fit(FEATURES, y).score(FEATURES, HAS) > 0.9


def test_the_estimator_is_scored_by_average_precision():
    scores = cross_val_score(AdaptiveClassifier(), FEATURES, HAS, cv=2, scoring="average_precision")
    assert scores.min() > 0.97


@pytest.mark.parametrize(("y", "cause"), [(LISTS, "MultiLabelBinarizer"), (2 * HAS - 1, "no 0")])
def test_the_estimator_refuses_other_forms_of_tags(y, cause):
    with pytest.raises(FarfieldError, match=cause):
        AdaptiveClassifier().fit(FEATURES, y)
