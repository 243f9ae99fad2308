"""Tags as users keep them, in a source and in a target."""

import json
import shutil
from functools import cache

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import farfield
from farfield import FarfieldError
from tests import seams
from tests.support import noise_images

FILES = ["a.png", "b.png", "c.png", "d.png"]
EXPECTED = ["cat;dog", "dog", "none", "bird;cat"]
LISTS = [["cat", "dog"], ["dog"], [], ["cat", "bird"]]
PIXELS = noise_images(4)


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "images").mkdir()
    for name, pixels in zip(FILES, PIXELS, strict=True):
        for folder in (tmp_path, tmp_path / "images"):
            Image.fromarray(np.asarray(pixels)).save(folder / name)
    return tmp_path


def model_of(source, target="images", **settings):
    return farfield.adapt(source, target, backbone="hog", **settings).model


def scores_of(model):
    return model.predict(PIXELS).filter(like="score_").to_numpy()


@cache
def scores_from(answers, in_target):
    """Those of a model that is given, for the first images, a 1, 0 or None for each tag."""
    table = pd.DataFrame(answers, dtype=float).rename(columns="abcdefg".__getitem__)
    if in_target:
        return scores_of(model_of(None, PIXELS, labels=table.reset_index(names="row")))
    known = table.notna().any(axis=1)
    return scores_of(model_of((PIXELS[table.index[known]], table[known]), PIXELS))


def has_learned(model, labels, asked=None, in_target=False):
    """Whether it is the model that these tags of FILES give. None stands for no label."""
    names = [name.lower() for name in model.classes]

    def answer(label, known):
        present, known = label and label.split(";"), known.split(";") if known else names
        return tuple(name in present if label and name in known else None for name in names)

    given = {tag for label in labels if label for tag in label.split(";")} - {"none"}
    answers = tuple(map(answer, labels, asked or [""] * len(labels)))
    expected = scores_from(answers, in_target)
    return given <= set(names) and np.allclose(scores_of(model), expected, atol=1e-4)


def has_tags(model):
    return "tags" in model.predict(PIXELS)


def test_the_scores_show_each_tag_and_whether_it_was_asked(home):
    """Otherwise the tests below could not tell how a source was read."""
    model = model_of((FILES, LISTS))
    assert model.predict(FILES)["tags"].replace("", "none").tolist() == EXPECTED
    assert has_learned(model, EXPECTED) and not has_learned(model, ["cat", *EXPECTED[1:]])
    assert not has_learned(model, EXPECTED, ["", "cat;dog", "", ""])


def table(home, header, *cells):
    rows = [f"{name},{cell}" for name, cell in zip(FILES, cells, strict=False)]
    (home / "table.csv").write_text("\n".join([header, *rows]), encoding="utf-8")
    return "table.csv"


@pytest.mark.parametrize(
    "lines",
    [
        ("path,tags", "cat;dog", "dog", "none", "cat; bird"),
        ("File Name,Tags", "cat|DOG", "dog", "-", "cat | bird|"),
        ("path,tags", '"cat, dog"', "dog", "None", '"cat,bird"'),
        ("path,tags", "\"['cat', 'dog']\"", "['dog']", "[]", "['cat' 'bird']"),
        ("path,tags", '"[""cat"", ""dog""]"', "[dog]", "[]", "\"{'cat', 'bird'}\""),
        ("path,tag1,tag2", "cat,dog", "dog,", "none,", "cat,bird"),
        ("path,cat,dog,bird", "1,1,0", "0,1e+00,0", "0,0,0", "1.0,0,1"),
        ("path,cat,dog,bird", "1,1,-1", "-1,1,-1", "-1,-1,-1", "1,-1,1"),
        ("path,cat,dog,bird,none", "x,X,,", ",x,,", ",,,x", "x,,x,"),
        (
            "path,id,cat,dog,bird,is_valid,note",
            *("0,yes,yes,no,1,", "1,no,yes,no,0,y", "2,FALSE,FALSE,FALSE,0,", "3,TRUE,no,Y,0,"),
        ),
    ],
)
def test_each_form_of_a_table_gives_the_same_tags(home, lines):
    model = model_of(table(home, *lines))
    assert [name.lower() for name in model.classes] == ["bird", "cat", "dog"]
    assert has_learned(model, EXPECTED)


def test_several_rows_for_a_file_are_one_sample(home):
    rows = "a.png,traffic light\nb.png,car\na.png,car\na.png,car\nc.png,none"
    (home / "table.csv").write_text(f"path,label\n{rows}")
    with pytest.raises(FarfieldError, match="several labels.*--tags"):
        model_of("table.csv")
    assert has_learned(model_of("table.csv", tags=True), ["car;traffic light", "car", "none"])


@pytest.mark.parametrize(
    ("cells", "known", "expected"),
    [
        (["cat dog", "dog", "cat"], [], ["cat;dog", "dog", "cat"]),
        (["a b", "b c", "a c d", "d b"], [], ["a;b", "b;c", "a;c;d", "b;d"]),
        (["traffic light;car", "stop sign"], [], ["car;traffic light", "stop sign"]),
        (["traffic light;", "car"], [], ["traffic light", "car"]),
        (["car traffic light", "car"], ["traffic light"], ["car;traffic light", "car"]),
        (['"bolt, rusty;nut"', "nut"], [], ["bolt, rusty;nut", "nut"]),
        (['"bolt, rusty"', "nut"], ["bolt, rusty"], ["bolt, rusty", "nut"]),
        (["a;b", '"b,a"'], [], ["a;b", "a;b"]),
        (["1;2", "2.0", "7"], ["007"], ["1;2", "2", "007"]),
    ],
)
def test_the_separator_is_decided_for_the_whole_table(home, cells, known, expected):
    model = model_of(table(home, "path,tags", *cells), classes=known)
    assert set(model.classes) == set(";".join(expected).split(";"))
    assert has_learned(model, expected)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (("path,tags", "traffic light", "car"), "'traffic light' could be one tag or several"),
        (("path,tags", "car traffic light", "traffic light bus", "bus car"), "could be one tag"),
        (("path,tags", "cat,dog", "dog"), "line 2.*separates both the columns and the tags"),
        (("path,tags,", "cat,dog", "dog,"), "line 2: the tags run on"),
        (("path,cat,dog", "1,0", "0,1", "1,1", "0,2"), "line 5: the column 'dog' holds '2'"),
        (("path,cat,dog", "1,0", "-1,1"), "both -1 and 0"),
        (("path,cat,Cat", "1,0", "0,1"), "more than one column"),
        (("path,tags", "\"['a;b']\"", "c"), "can't hold `;`"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_cause(home, lines, message):
    with pytest.raises(FarfieldError, match=message):
        model_of(table(home, *lines))


def test_an_empty_cell_is_not_labeled_and_a_blank_beside_zeros_is_not_asked(home, caplog):
    result = farfield.adapt(table(home, "path,tags", "cat", "", "none"), "images", backbone="hog")
    assert "2 source images" in result.summary[0]
    assert result.predictions["tags"][[0, 2]].tolist() == ["cat", ""]
    assert "write `none`" in caplog.text
    model = model_of(table(home, "path,cat,dog,fox", "1,,0", ",,", "0,1,0"))
    assert model.classes == ["cat", "dog", "fox"]
    assert has_learned(model, ["cat", None, "dog"], ["cat;fox", "", "cat;dog;fox"])


def test_a_table_of_classes_with_other_columns_stays_one(home):
    source = table(home, "path,class,tags,flash", "cat,old;dark,1", "dog,new,0")
    model = model_of(source)
    assert not has_tags(model) and model.classes == ["cat", "dog"]
    assert model_of(source, tags=True).classes == ["dark", "new", "old"]
    (home / "target.csv").write_text("path,flash\na.png,1\nb.png,0")
    assert not has_tags(model_of(source, "target.csv"))


def test_each_source_is_asked_for_its_own_tags(home):
    for folder, files in {"Cat": FILES[:2], "fox": FILES[1:3]}.items():
        (home / "sorted" / folder).mkdir(parents=True)
        for name in files:
            shutil.copy(name, home / "sorted" / folder)
    (home / "table.csv").write_text("path,tags\nd.png,cat;dog")
    model = model_of(["sorted", "table.csv"], classes=["owl"])
    assert model.classes == ["Cat", "dog", "fox", "owl"]
    assert has_learned(model, ["cat", "cat;fox", "fox", "cat;dog"], [*["cat;fox"] * 3, "cat;dog"])


def test_a_targets_table_holds_labels(home):
    model = model_of(None, table(home, "path,tags", "cat;dog", "", "none", "dog"))
    assert model.classes == ["cat", "dog"]
    assert has_learned(model, ["cat;dog", None, "none", "dog"], in_target=True)


@pytest.mark.parametrize(
    "labels",
    [
        LISTS,
        list(map(set, LISTS)),
        tuple(map(tuple, LISTS)),
        pd.Series([np.array(each) for each in LISTS]),
        np.array([[1, 1, 0], [0, 1, 0], [0, 0, 0], [1, 0, 1]]),
        pd.DataFrame({"dog": [1, 1, 0, 0], "cat": [1, 0, 0, 1], "bird": [False] * 3 + [True]}),
    ],
)
def test_lists_and_matrices_in_python(labels):
    assert has_learned(model_of((PIXELS, labels), PIXELS, classes=["cat", "dog", "bird"]), EXPECTED)


def test_a_data_frame_of_lists_and_none(home):
    model = model_of(pd.DataFrame({"path": FILES, "tags": [*LISTS[:3], None]}))
    assert has_learned(model, EXPECTED[:3])
    assert not has_tags(model_of((PIXELS, [["a"], ["b"], ["a"], ["b"]])))


def exports(home):
    """The same four samples as each labeling program writes them."""
    names = ["cat", "dog", "bird", "fox"]
    coco = {
        "images": [{"id": n, "file_name": name} for n, name in enumerate(FILES)],
        "categories": [
            {"id": 9, "name": "pets", "supercategory": "none"},
            *({"id": n, "name": name, "supercategory": "pets"} for n, name in enumerate(names)),
        ],
        "annotations": [
            {"image_id": n, "category_id": names.index(tag), "bbox": [0, 0, 1, 1]}
            for n, tags in enumerate(LISTS)
            for tag in tags * 2
        ],
    }
    uploads = [f"/data/upload/3/5e0c91a{n}-{name}" for n, name in enumerate(FILES)]
    boxes = [[{"x": 1.5, "rectanglelabels": [tag]} for tag in tags] for tags in LISTS]
    choices = [[{"choices": tags}] if tags else [] for tags in LISTS]
    files = {"coco.json": coco}
    for kind, values in {"boxes": boxes, "choices": choices}.items():
        skipped = {"was_cancelled": True, "result": []}
        files[f"{kind}.json"] = [
            {
                "data": {"image": file},
                "annotations": [{"result": [{"value": value} for value in own]}, skipped],
                "predictions": [{"result": [{"value": {"choices": ["owl"]}}]}],
            }
            for file, own in zip(uploads, values, strict=True)
        ]
        cells = boxes if kind == "boxes" else [{"choices": LISTS[0]}, "dog", [], choices[3][0]]
        tasks = [
            {"image": file, "id": n, "annotator": 1, "annotation_id": n + 1, "lead_time": 1.5}
            | ({"animals": cell} if cell else {})
            for n, (file, cell) in enumerate(zip(uploads, cells, strict=True))
        ]
        files[f"{kind}_min.json"] = tasks
        frame = pd.DataFrame(tasks)
        frame["animals"] = [c if c == "dog" else json.dumps(c) if c else "" for c in cells]
        frame.to_csv(home / f"{kind}.csv", index=False)
    for name, content in files.items():
        (home / name).write_text(json.dumps(content))
    for folder, listing in {"yolo": "data.yaml", "darknet": "classes.txt"}.items():
        shutil.copytree(home / "images", home / folder / "images/train")
        (home / folder / "labels/train").mkdir(parents=True)
        text = f"names: {names}" if folder == "yolo" else "\n".join(names)
        (home / folder / listing).write_text(text)
        for file, tags in zip(FILES, LISTS, strict=True):
            lines = "".join(f"{names.index(tag)} 0.5 0.5 0.1 0.1\n" for tag in tags)
            (home / folder / "labels/train" / file).with_suffix(".txt").write_text(lines)


WITH_CATEGORIES = ["coco.json", "yolo", "yolo/data.yaml", "darknet"]
EXPORTS = WITH_CATEGORIES + [
    f"{kind}{ending}" for kind in ("boxes", "choices") for ending in (".json", "_min.json", ".csv")
]


@pytest.mark.parametrize("name", EXPORTS)
def test_a_labeling_programs_export(home, name):
    exports(home)
    for file in FILES:
        (home / file).unlink()
    model = model_of(name)
    assert model.classes == ["bird", "cat", "dog", *["fox"] * (name in WITH_CATEGORIES)]
    assert has_learned(model, EXPECTED)


def test_label_studios_single_choices_are_classes(home):
    tasks = [{"image": "a.png", "choice": "cat"}, {"image": "b.png", "choice": "dog"}]
    (home / "export.json").write_text(json.dumps(tasks))
    assert model_of("export.json").predict(FILES[:2])["class"].tolist() == ["cat", "dog"]


@pytest.mark.parametrize("text", ["{", "3", '{"images": []}', '[{"data": {"text": "a"}}]'])
def test_a_json_file_that_is_no_export_is_named(home, text):
    (home / "other.json").write_text(text)
    with pytest.raises(FarfieldError, match="other.json can't be read as an export"):
        model_of("other.json")


def test_a_yolo_class_without_a_name_is_named(home):
    exports(home)
    (home / "yolo/labels/train/b.txt").write_text("7 0.5 0.5 0.1 0.1")
    with pytest.raises(FarfieldError, match="b.txt, line 1: '7' is not the number of a class"):
        model_of("yolo")


@pytest.mark.slow  # The stage imports every method.
def test_the_stage_deploy_notices_a_changed_tag(home):
    def stamp():
        seams.run_stage("check_params")
        return (home / "data/stamps/deploy.json").read_text()

    exports(home)
    (home / "table.csv").write_text("path,class\na.png,cat\na.png,dog\n")
    (home / "params.yaml").write_text("deploy: {source: [yolo, table.csv], target: images}")
    stamps = [stamp(), stamp()]
    for file, line in {
        "yolo/labels/train/c.txt": "0 0.5 0.5 0.1 0.1",
        "table.csv": "b.png,dog",
    }.items():
        with (home / file).open("a") as stream:
            print(line, file=stream)
        stamps.append(stamp())
    assert stamps[0] == stamps[1] != stamps[2] != stamps[3]
