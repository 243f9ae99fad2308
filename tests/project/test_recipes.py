"""The recipes `views` and `paper` through the real stages, with tiny networks in their place."""

import json
import sys

import numpy as np
import onnxruntime
import pytest
import yaml
from PIL import Image

import farfield
from tests.commands import change, run
from tests.support import ROOT, TINY, tiny_dinov2, write_images
from tests.tables import read_table

SHIPPED = yaml.safe_load((ROOT / "params.yaml").read_text("utf-8"))["recipes"]


@pytest.fixture
def study(tmp_path):
    images = write_images(tmp_path / "photos")
    run(sys.executable, "-m", "farfield", "init", tmp_path / "study", "--images", images)
    change(tmp_path / "study", udg__settings=["all_correlated"], udg__draws=1, compute__workers=1)
    return tmp_path / "study"


def repeats_its_predictions(study, line):
    expected = read_table(study / f"reports/{line}/predictions.csv")
    files = [study.parent / "photos" / path for path in expected["path"]]
    found = farfield.load(study / "models" / line).predict(files)
    return found["class"].tolist() == expected["predicted"].tolist()


def test_the_views_serve_both_experiments_and_their_models_answer(study):
    dino = str(tiny_dinov2(study.parent / "dino", blocks=4))
    small = {"backbone": dino, "second_backbone": dino, "image_size": 16}
    recipe = SHIPPED["views"] | small | {"adapt": TINY.adapt.model_dump()}
    change(study, recipe="views", recipes__views=recipe, udg__methods=["farfield"])
    change(study, clda__methods=["clda"], amkl__methods=["fr"], clda__export="kernel_fr")
    change(study, udg__export="frozen")
    run("dvc", "repro", "udg", "clda", cwd=study)

    summary = read_table(study / "reports/clda/summary.csv")
    assert set(summary["method"]) == {"clda", "probe", "auto", "kernel_fr"}
    assert set(summary["backbone"]) == {"dino with dino (pretrained, frozen views)"}
    assert repeats_its_predictions(study, "udg") and repeats_its_predictions(study, "clda")

    model, files = farfield.load(study / "models/udg"), sorted(study.glob("../photos/day/*/*"))
    assert len(model.featurizer.weights) == 17
    model.to_onnx(study / "model.onnx", all_outputs=True)
    session = onnxruntime.InferenceSession(study / "model.onnx")
    (scores,) = session.run(["scores"], {"images": np.array([Image.open(f) for f in files])})
    assert np.allclose(scores, model.predict(files).filter(like="score_"), atol=1e-3)
    for line in ("udg", "clda"):
        (evidence,) = farfield.load(study / "models" / line).explain(files[:1])
        assert evidence.shape == (16, 16) and np.ptp(evidence) > 0
    with pytest.raises(farfield.FarfieldError, match="give it the images"):
        model.predict(farfield.embed(files, dino))


def test_the_papers_recipe_probes_few_labels_and_fine_tunes_on_many(study):
    recipe = TINY.but(finetune_from=SHIPPED["paper"]["finetune_from"]).model_dump()
    change(study, recipe="paper", recipes__paper=recipe, clda__methods=["s_plus_t"])
    change(study, udg__methods=["moco"], udg__baselines=["erm", "hog"], udg__export="moco")
    run("dvc", "repro", "report", cwd=study)

    summary = read_table(study / "reports/udg/summary.csv")
    accuracy = summary.set_index(["method", "evaluation", "fraction"])["accuracy"].sort_index()
    assert accuracy["moco", "finetune"].index.tolist() == [10, 100]
    assert (accuracy["moco", "finetune"] != accuracy["moco", "linear"][[10, 100]]).any()
    judged_by = {
        "moco": ["linear", "linear", "finetune", "finetune"],
        "erm": ["finetune"] * 4,
        "hog": ["linear"] * 4,
    }
    metrics = json.loads((study / "reports/udg.json").read_text())["all_correlated"]
    for method, evaluations in judged_by.items():
        expected = [
            accuracy[method, *cell] for cell in zip(evaluations, (1, 5, 10, 100), strict=True)
        ]
        assert list(metrics[method].values()) == pytest.approx(expected, abs=0.01)

    predictions = read_table(study / "reports/udg/predictions.csv")
    right = 100 * (predictions["class"] == predictions["predicted"]).mean()
    assert right == pytest.approx(metrics["moco"]["100%"], abs=0.01)
    assert repeats_its_predictions(study, "udg")
    table = (study / "reports/tables/udg_all_correlated_protocol.md").read_text()
    assert "fine-tuning" in table and f"{metrics['moco']['100%']:.1f}" in table
