"""Starting without a source, with the user's own model, or from scikit-learn."""

import argparse
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import timm
import torch
import transformers
from PIL import Image
from scipy.special import softmax
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from torch import nn

import farfield
from farfield.cli import main
from tests.adaptation.conftest import CLASSES
from tests.support import ROOT, noise_images, seeded, shifted_clusters
from tests.tables import read_table

pytestmark = pytest.mark.slow  # It fits many whole models of images.
SOURCE, TARGET, TRUTH = shifted_clusters(noise=0.25)
LOGITS = 2 * (TRUTH[:, None] == list("abcd")) + np.random.default_rng(0).normal(size=(240, 4))
FILES_TRUTH = np.tile(CLASSES, 30)


def test_a_student_beats_its_teacher_and_is_saved_without_it(tmp_path):
    result = farfield.adapt(None, TARGET, teacher=pd.DataFrame(LOGITS, columns=list("abcd")))
    result.save(tmp_path)
    _, fresh, truth = shifted_clusters(1, noise=0.25)
    own = (np.array(list("abcd"))[LOGITS.argmax(1)] == TRUTH).mean()
    assert (farfield.load(tmp_path).predict(fresh)["class"] == truth).mean() > own + 0.1
    assert "the teacher" in result.summary[0]


def test_each_form_of_a_teachers_scores_gives_the_same_model(tmp_path):
    table, layer = pd.DataFrame(softmax(LOGITS, 1), columns=list("abcd")), nn.Linear(16, 4)
    table.add_prefix("score_").to_csv(tmp_path / "comma.csv")
    (tmp_path / "de.csv").write_text(
        "My model;\n" + (100 * table).to_csv(sep=";", decimal=",", index=False)
    )
    expected = farfield.adapt(None, TARGET, teacher=table).predictions
    forms = (
        LOGITS,
        torch.tensor(LOGITS),
        lambda _: LOGITS,
        tmp_path / "comma.csv",
        tmp_path / "de.csv",
    )
    for form in (*forms, table.iloc[:, ::-1].assign(zebra=0)):
        found = farfield.adapt(None, TARGET, classes=list("abcd"), teacher=form).predictions
        pd.testing.assert_frame_equal(found, expected, atol=1e-3)
    said = layer(torch.tensor(TARGET).float())
    first, second = (
        farfield.adapt(None, TARGET, teacher=each).predictions for each in (layer, said)
    )
    pd.testing.assert_frame_equal(first, second)


@pytest.mark.parametrize(
    ("teacher", "message"),
    [
        (LOGITS[:9], "each of the target's 240"),
        (pd.DataFrame(LOGITS, columns=list("wxyz")), "its classes are w, x, y, z"),
        (pd.DataFrame(LOGITS, columns=list("abcd")).assign(d="hm"), "'d' must hold"),
        ("gone.csv", "does not exist"),
    ],
)
def test_an_unfit_teacher_is_named(teacher, message):
    with pytest.raises(farfield.FarfieldError, match=message):
        farfield.adapt(None, TARGET, classes=list("abcd"), teacher=teacher)


def test_labels_alone_teach_and_overrule_a_teacher_that_knows_nothing():
    labels = {row: TRUTH[row] for row in range(0, 240, 15)}
    for start in ({}, {"classes": "a,b,c,d"}, {"classes": "a,b,c,d", "teacher": LOGITS[::-1]}):
        assert (
            farfield.adapt(None, TARGET, labels, **start).predictions["class"] == TRUTH
        ).mean() > 0.9
    assert "nothing to learn from" in repr(farfield.adapt(None, TARGET, classes="a,b"))
    with pytest.raises(farfield.FarfieldError, match="give a source, classes or labels"):
        farfield.adapt(None, TARGET)


def test_a_published_classifier_teaches_with_its_own_names(folders, tmp_path):
    sizes = {"hidden_sizes": [8], "depths": [1], "embedding_size": 8}
    config = transformers.ResNetConfig(**sizes, id2label={0: "tabby, cat", 1: "dog", 2: "fox"})
    transformers.ResNetForImageClassification(config).save_pretrained(tmp_path / "hub")
    transformers.ConvNextImageProcessor(size={"shortest_edge": 16}).save_pretrained(
        tmp_path / "hub"
    )
    (tmp_path / "timm").mkdir()
    model, names = timm.create_model("test_resnet", num_classes=2), {"label_names": ["cat", "dog"]}
    timm.models._hub.save_for_hf(
        model, tmp_path / "timm", model_config=names, safe_serialization=True
    )
    for name, classes in (("hub", "cat,dog"), ("timm", None)):
        found = farfield.adapt(
            None, folders[1], backbone="hog", teacher=tmp_path / name, classes=classes
        )
        assert found.model.classes == ["cat", "dog"]


def test_a_users_module_is_a_backbone_and_its_model_opens_without_it(folders, tmp_path):
    with seeded("module"):
        module = nn.Sequential(nn.Conv2d(3, 16, 5), nn.BatchNorm2d(16), nn.ReLU())
    module.image_size = 16
    result = farfield.adapt(*folders, dict(enumerate(FILES_TRUTH[:12])), backbone=module)
    assert (result.predictions["class"] == FILES_TRUTH).mean() > 0.8 and module.training
    result.save(tmp_path)
    found = farfield.load(tmp_path).predict(folders[1])
    pd.testing.assert_frame_equal(found, result.predictions.drop(columns="row"), atol=1e-3)
    maps = timm.create_model("test_resnet", features_only=True)
    assert farfield.embed(noise_images(2), maps).shape == (2, maps.feature_info.channels()[-1])
    with pytest.raises(farfield.FarfieldError, match="set its `image_size`"):
        farfield.embed(noise_images(2), nn.Linear(5, 5))


class Harm:
    def __reduce__(self):
        return open, (str(self.file), "w")


def test_weights_load_from_a_lightning_checkpoint_without_running_it_and_only_if_they_fit(tmp_path):
    plain, images, harm = timm.create_model("resnet18"), noise_images(2), Harm()
    harm.file = tmp_path / "ran"
    state = {f"model.net.{name}": value for name, value in plain.state_dict().items()}
    settings = {"hyper_parameters": argparse.Namespace(rate=1), "callback": harm}
    torch.save(
        {"state_dict": state | {"loss.weight": torch.ones(2)}} | settings, tmp_path / "a.ckpt"
    )
    found, expected = (
        farfield.embed(images, "resnet18", weights=tmp_path / "a.ckpt"),
        farfield.embed(images, plain),
    )
    assert (
        np.allclose(found, expected, rtol=0.05, atol=0.05 * expected.max())
        and not harm.file.exists()
    )
    torch.save(timm.create_model("seresnet18").state_dict(), file := tmp_path / "se.pt")
    with pytest.raises(farfield.FarfieldError, match="further weights, such as layer1.0.se"):
        farfield.embed(images, "timm/resnet18", weights=file)
    with pytest.raises(farfield.FarfieldError, match="name its architecture"):
        farfield.embed(images, str(file))


def test_a_model_of_features_is_no_backbone(folders, tmp_path):
    farfield.adapt(SOURCE, TARGET).save(tmp_path)
    with pytest.raises(farfield.FarfieldError, match="holds no backbone"):
        farfield.adapt(*folders, backbone=str(tmp_path))


@pytest.mark.parametrize("estimator", [farfield.AdaptiveClassifier(), farfield.Embedder()])
def test_the_estimators_pass_scikit_learns_checks(estimator):
    check_estimator(estimator)


@pytest.mark.parametrize(
    "classes", [[7, 3, 10, 5], list("abcd"), [-2.0, 0.0, 1.0, 2.0], ["1", "01", "nan", "A b"]]
)
def test_the_classifier_adapts_in_a_grid_search_and_keeps_the_classes_type(classes):
    y = np.array(classes)[np.unique(np.r_[SOURCE[1], TRUTH], return_inverse=True)[1]]
    X, domains, hidden = np.r_[SOURCE[0], TARGET], np.repeat([1, -1], [160, 240]), y.astype(object)
    hidden[160:] = -1
    pipeline = clone(make_pipeline(StandardScaler(), farfield.AdaptiveClassifier()))
    with config_context(enable_metadata_routing=False):
        said = pipeline.fit(X, hidden, adaptiveclassifier__sample_domain=domains).predict(TARGET)
    with config_context(enable_metadata_routing=True):
        assert (pipeline.fit(X, hidden, sample_domain=domains).predict(TARGET) == said).all()
    assert said.dtype == y.dtype and (said == y[160:]).mean() > 0.9
    grid, folds = {"method": ["auto", "source_only"]}, KFold(2, shuffle=True, random_state=0)
    search = GridSearchCV(farfield.AdaptiveClassifier(), grid, cv=folds, error_score="raise")
    assert search.fit(X, y, sample_domain=domains).best_score_ > 0.8


def test_the_manuals_starts_run(backbones, folders, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(folders[0], "labeled"), shutil.copytree(folders[1], "new")
    files = sorted(Path("new").rglob("*.png"))
    scores = pd.get_dummies(FILES_TRUTH).astype(float).assign(File=[file.name for file in files])
    scores[::-1].to_csv("scores.csv", index=False)
    Path("classes.csv").write_text(
        "class,description\nsound,an even cell\ncracked,a cell with a line"
    )
    pd.DataFrame({"path": files[:9], "class": FILES_TRUTH[:9]}).to_csv("labels.csv", index=False)
    torch.save({"state_dict": timm.create_model("resnet18").state_dict()}, "last.ckpt")
    text = (ROOT / "docs/starts.md").read_text("utf-8")
    for number, line in enumerate(re.findall(r"^farfield (adapt [^#\n]*)", text, re.MULTILINE)):
        main([*line.split(), "--out", f"{number}", "--to-label", "0", "--sample", "0"])
        if "scores.csv" in line:
            assert (
                read_table(Path(f"{number}/predictions.csv"))["class"] == FILES_TRUTH
            ).mean() > 0.9
    given = {
        "my_classifier": lambda images: np.array(
            [[np.std(each), np.mean(each)] for each in images]
        ),
        "my_module": nn.Conv2d(3, 4, 32, 32),
        "files": [*sorted(Path("labeled").rglob("*.png")), *files],
        "y": np.r_[np.repeat([1, 0, 2], 12), np.arange(9) % 3, [-1] * 81],
        "domains": np.repeat([1, -1], [36, 90]),
        "new_files": [Image.open(file) for file in files],
    }
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(example, given)
    assert (given["answers"] == np.arange(90) % 3)[9:].mean() > 0.9


def test_a_teachers_columns_and_rows_are_never_mixed_up(folders):
    def answers(target=TARGET, **start):
        return farfield.adapt(None, target, **start).predictions["class"].tolist()

    table = pd.DataFrame(softmax(LOGITS, 1), columns=list("abcd"))
    expected = answers(teacher=table)
    assert (
        answers(teacher=table.assign(row=table.index, confidence=1, note="x").iloc[::-1])
        == expected
    )
    assert answers(teacher=table.assign(width=640, note="x"), classes="a,b,c,d") == expected
    assert answers(teacher=table.map(lambda share: f"{share:%}")) == expected
    numbered = answers(teacher=LOGITS, classes=[4, 1, 2, 3])
    assert numbered == [{"a": "4", "b": "1", "c": "2", "d": "3"}[each] for each in expected]
    with pytest.raises(farfield.FarfieldError, match="not names"):
        answers(teacher=TRUTH)

    files = sorted(folders[1].rglob("*.png"))
    by_file = pd.get_dummies(pd.Series(FILES_TRUTH, map(str, files)), dtype=float).iloc[::-1]
    assert answers(folders[1], teacher=by_file, backbone="hog") == FILES_TRUTH.tolist()
