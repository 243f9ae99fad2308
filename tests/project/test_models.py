import io
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import farfield
from tests.commands import run
from tests.tables import read_table

FOLDERS = {"udg": "my photos", "clda": "my photos", "amkl": "clips"}


@pytest.mark.parametrize("line", FOLDERS)
def test_a_lone_model_file_repeats_the_pipelines_predictions(project, tmp_path, line):
    shutil.copy(project / f"models/{line}/model.safetensors", tmp_path / "model")
    expected = read_table(project / f"reports/{line}/predictions.csv")
    files = [project.parent / FOLDERS[line] / path for path in expected["path"]]
    assert (
        farfield.load(tmp_path / "model").predict(files)["class"].tolist()
        == expected["predicted"].tolist()
    )


def test_the_command_labels_what_it_can_and_names_the_rest(project, tmp_path):
    arguments = "predict", project / "models/clda", project.parent / "my photos/day/007"
    done = run(sys.executable, "-m", "farfield", *arguments, cwd=tmp_path, succeeds=False)
    table = pd.read_csv(io.StringIO(done.stdout))
    assert len(table) == 10 and np.allclose(table.filter(like="score_").sum(axis=1), 1, atol=1e-4)
    assert "broken.jpg: not an image" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("line", ["udg", "clda"])
def test_onnx_gives_the_same_scores(project, tmp_path, line):
    onnxruntime = pytest.importorskip("onnxruntime")
    model, files = (
        farfield.load(project / "models" / line),
        sorted(project.parent.glob("my photos/dusk/*/1.png")),
    )
    model.to_onnx(tmp_path / "m.onnx")
    (scores,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(
        None, {"images": np.array([Image.open(file) for file in files])}
    )
    assert np.allclose(scores, model.predict(files).filter(like="score_"), atol=1e-4)


def test_other_files_are_not_taken_for_models(project):
    for name, message in (
        ("params.yaml", "not a Farfield model"),
        ("data/videos/codebooks.safetensors", "not an exported"),
    ):
        with pytest.raises(farfield.FarfieldError, match=message):
            farfield.load(project / name)


def test_init_leaves_a_folder_in_use_alone(project):
    assert (
        "is not empty"
        in run(sys.executable, "-m", "farfield", "init", project, succeeds=False).stderr
    )


def test_init_writes_no_code(project):
    assert not list(project.rglob("*.py"))
