"""`farfield adapt` on users' folders and tables."""

import io
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from safetensors.numpy import load_file

import farfield
from farfield.cli import main
from tests import seams
from tests.adaptation.conftest import CLASSES
from tests.commands import run
from tests.support import BEE, noise_images, tiny_cnn
from tests.tables import read_table

pytestmark = pytest.mark.slow  # It fits many whole models of images.


def adapt(folders, labels=None, **options):
    return farfield.adapt(*folders, labels, backbone="hog", **options)


def answer(out):
    """Fill in to_label.csv, as a user does in a spreadsheet, which keeps the apostrophe."""
    asked, typed = read_table(file := out / "to_label.csv"), np.array(["'=ant", *CLASSES[1:]])
    asked.assign(**{"class": typed[asked["row"] % 3]}).to_csv(file, index=False)
    return file


def test_three_rounds_on_the_command_line(folders, tmp_path, capsys):
    out = tmp_path / "result"
    command = ["adapt", *map(str, folders), "--out", str(out), "--backbone", "hog", "--check", "10"]
    assert "Accuracy is unknown" in run(sys.executable, "-m", "farfield", *command).stdout
    assert {f.name for f in out.glob("[!.]*")} == {
        "predictions.csv",
        "to_label.csv",
        "model.safetensors",
        "index.html",
        "round.json",
    }
    answer(out)
    with pytest.raises(SystemExit, match="labels that would be lost"):
        main(command)
    main([*command, "--labels", str(out / "to_label.csv")])
    main([*command, "--labels", str(answer(out))])
    said = capsys.readouterr().out
    assert "18 target labels" in said and "20 of 20 check labels" in said and "Recall" in said
    main(["predict", str(out), str(folders[1])])
    again = pd.read_csv(io.StringIO(capsys.readouterr().out))
    pd.testing.assert_frame_equal(
        again, pd.read_csv(out / "predictions.csv").drop(columns="row"), atol=1e-4
    )
    main([*command, "--forget-labels"])
    assert "no target labels" in capsys.readouterr().out


def test_each_form_of_input_gives_the_same_features(folders, tmp_path):
    files = sorted(folders[1].rglob("*.png"))
    pd.DataFrame({"File": files}).to_csv(tmp_path / "list.csv", index=False)
    images = [Image.open(file) for file in files]
    forms = [
        files,
        images,
        np.array(images),
        tmp_path / "list.csv",
        shutil.make_archive(tmp_path / "t", "zip", folders[1]),
    ]
    expected = farfield.embed(folders[1], "hog")
    assert expected.dtype == np.float32 and len(expected) == 90
    assert all(np.allclose(farfield.embed(form, "hog"), expected, atol=1e-6) for form in forms)
    result = adapt(folders)
    assert result.model.predict(images)["class"].tolist() == list(CLASSES) * 30
    strange = result.model.predict(
        [Image.new("RGB", (9, 9), "white"), noise_images(1)[0], images[0]]
    )
    assert (strange["unfamiliar"] > 0.5).tolist() == [True, True, False]


def test_only_new_images_are_embedded_and_a_damaged_cache_only_costs_time(monkeypatch, tmp_path):
    monkeypatch.setenv("FARFIELD_CACHE", str(tmp_path))
    images, seen = noise_images(30), seams.note_embedded_counts(monkeypatch)
    first = farfield.embed(images[10:], "hog")
    assert np.array_equal(farfield.embed(images, "hog")[10:], first) and seen == [20, 10]
    (cache,) = tmp_path.rglob("*.db")
    cache.write_bytes(b"damaged" * 999)
    assert np.allclose(farfield.embed(images[10:], "hog"), first, atol=1e-6)
    seams.lower_limit(monkeypatch, "cached bytes", 1)
    farfield.embed(images, "hog")
    farfield.embed(images, "hog")
    assert seen == [20, 10, 20, 10, 30]
    (tmp_path / "features.sqlite").touch()  # as earlier releases named it
    main(["cache", "--clear"])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "text",
    [
        "path,class\n2026/01.png,<b>ee\n2026/02.png,dög\n",
        "\ufeffMy labels;;\r\n;;\r\nFile;Label;Purpose\r\n01.PNG; <B>EE ;"
        "\r\n;;\r\n2026\\02.png;Dög;TRAIN\r\n03.png;;\r\n",
        "row\tclass\n1\t<b>ee\n2\tdög\n",
        "path,class\nC:\\elsewhere\\target\\2026\\01.png,<b>ee\ntarget/2026/02.png,dög\n",
    ],
)
def test_labels_as_people_save_them(folders, tmp_path, text):
    text = text.replace("<b>ee", BEE).replace("<B>EE", BEE.upper())
    (tmp_path / "labels.csv").write_bytes(text.encode())
    expected = adapt(folders, {1: BEE, 2: "dög"}).predictions
    assert adapt(folders, tmp_path / "labels.csv").predictions.equals(expected)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("01.png,dgö,", "line 2: there is no class 'dgö'; the nearest is 'dög'"),
        ("2026/01.pgn,dög,", "the target has no '2026/01.pgn'; the nearest is '.*2026/01.png'"),
        ("2025/01.png,dög,", "the nearest is '.*2026/01.png'"),
        ("01.png,dög,chek", "did you mean 'check'"),
        ("01.png,dög,\n01.png,=ant,", "has several labels"),
    ],
)
def test_a_slip_in_the_labels_gets_the_nearest_match(folders, tmp_path, row, message):
    (tmp_path / "labels.csv").write_text(f"path,class,purpose\n{row}\n", "utf-8")
    with pytest.raises(farfield.FarfieldError, match=message):
        adapt(folders, tmp_path / "labels.csv")


def test_class_folders_in_the_target_are_labels_and_a_similar_name_can_be_new(folders, tmp_path):
    target = shutil.copytree(folders[1], tmp_path / "target")
    for file in (target / "2026").iterdir():
        folder = target / {"02.png": "Dög", "05.png": "dig"}.get(file.name, "")
        folder.mkdir(exist_ok=True)
        file.rename(folder / file.name)
    with pytest.raises(farfield.FarfieldError, match="no class 'dig'"):
        adapt((folders[0], target))
    result = adapt((folders[0], target), new_classes=["dig"])
    assert result.metrics()["train_labels"] == 2 and result.model.classes == [
        BEE,
        "=ant",
        "dig",
        "dög",
    ]


def test_unreadable_files_are_named_or_skipped(folders, tmp_path):
    (tmp_path / "bad.png").write_text("no image")
    target = [tmp_path / "bad.png", folders[1] / "2026/02.png"]
    with pytest.raises(farfield.FarfieldError, match="bad.png .*--skip-unreadable"):
        adapt((folders[0], target))
    table = adapt((folders[0], target), skip_unreadable=True).predictions
    assert table[["row", "class"]].to_numpy().tolist() == [[1, "dög"]]


def test_a_folder_with_anothers_files_is_left_alone(folders, tmp_path):
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(farfield.FarfieldError, match="did not write"):
        adapt(folders).save(tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_fine_tuning_trains_the_backbone_and_its_model_exports(folders, tmp_path, monkeypatch):
    onnxruntime = pytest.importorskip("onnxruntime")
    seams.shorten_fine_tuning(monkeypatch, steps=10, backbone_rate=1)
    start = tiny_cnn(tmp_path / "backbone")
    result = farfield.adapt(*folders, dict(enumerate(CLASSES)), "finetune", start)
    result.model.temperature = 2.0
    result.save(tmp_path / "out")
    before, after = (
        next(
            each for name, each in load_file(file).items() if name.endswith("layer1.0.conv1.weight")
        )
        for file in (f"{start}/model.safetensors", tmp_path / "out/model.safetensors")
    )
    assert before.shape == after.shape and not np.array_equal(before, after)
    main(["onnx", str(tmp_path / "out"), str(tmp_path / "m.onnx")])
    images = np.array([Image.open(path) for path in result.predictions["path"]])
    (scores,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"images": images})
    assert np.allclose(
        scores, farfield.load(tmp_path / "out").predict(images).filter(like="score_"), atol=1e-4
    )
    assert (scores.argmax(1) == result.predictions.filter(like="score_").to_numpy().argmax(1)).all()
