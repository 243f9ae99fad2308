"""Several tags a sample, through `adapt` and all that takes its model."""

import io

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import average_precision_score, f1_score, get_scorer, roc_auc_score

import farfield
from farfield.cli import main
from tests import seams
from tests.support import stripes, tiny_cnn

TAGS = np.array(["bird", "cat", "dog", "fox"])
SCORES = [f"score_{tag}" for tag in TAGS]


def tagged(count, seed, shift=0.0, noise=0.25, shares=(0.5, 0.3, 0.2, 0.08)):
    """Features in which each tag adds a direction of its own, and which tags each sample has."""
    rng = np.random.default_rng(seed)
    has = rng.random((count, 4)) < shares
    features = np.c_[has, np.full((count, 8), 0.5)] + rng.normal(0, noise, (count, 12))
    return features + shift * np.eye(12)[6], has


def lists(has):
    return [TAGS[row].tolist() for row in has]


def labels(has, purpose="sample"):
    return pd.DataFrame({"row": range(len(has)), "tags": lists(has), "purpose": purpose})


def given(table):
    return table["tags"].fillna("").str.get_dummies(";").reindex(columns=TAGS, fill_value=0) > 0


(SOURCE, IN_SOURCE), (TARGET, TRUTH) = tagged(200, 0), tagged(600, 1, shift=1)


@pytest.fixture(scope="module")
def result():
    return farfield.adapt(None, TARGET, labels(TRUTH[:150]))


def test_each_tag_is_given_from_its_own_threshold(result):
    table, thresholds = result.predictions, result.per_class.set_index("class")["threshold"]
    assert list(table) == ["row", "path", "tags", "score", "unfamiliar", *SCORES]
    scores, said = table[SCORES].to_numpy(), given(table).to_numpy()
    assert (said == (scores >= thresholds[TAGS].to_numpy())).all()
    assert thresholds.nunique() == 4 and (table["tags"] == "").any()
    np.testing.assert_allclose(table["score"], np.where(said, scores, 1 - scores).prod(1))
    assert f1_score(TRUTH[150:], said[150:], average="macro") > 0.85
    assert result.class_shares == pytest.approx(dict(zip(TAGS, said.mean(0), strict=True)))


def test_check_labels_give_each_tags_figures():
    table = labels(TRUTH[:300], ["train"] * 60 + ["check"] * 240)
    found = farfield.adapt(None, TARGET, table)
    said, truth = given(found.predictions).to_numpy()[60:300], TRUTH[60:300]
    hits, figures = (said & truth).sum(0), found.per_class
    assert found.accuracy.value == pytest.approx((said == truth).all(1).mean())
    np.testing.assert_allclose(figures["recall"], hits / truth.sum(0))
    np.testing.assert_allclose(figures["precision"], hits / said.sum(0))
    assert (figures["recall_low"] < figures["recall"]).all()
    counts = np.c_[hits, truth.sum(0) - hits, said.sum(0) - hits]
    assert (found.confusion[["found", "missed", "false_alarms"]].to_numpy() == counts).all()
    assert len(found.mistakes.query("purpose == 'check'")) == (said != truth).any(1).sum()
    assert f"finds {hits.sum()} of {truth.sum()} tags, and gives {counts[:, 2].sum()}" in repr(
        found
    )
    assert "gets every tag right" in repr(found) and "Precision" in repr(found)


@pytest.mark.parametrize("start", ["tagged source", "one class each", "teacher"])
def test_each_start_needs_no_label(start):
    kinds = np.arange(200) % 4
    noise = np.random.default_rng(2).normal(0, 0.25, (200, 12))
    alone = np.c_[np.eye(4)[kinds], np.full((200, 8), 0.5)] + noise
    doubts = np.random.default_rng(3).normal(0, 1.5, TRUTH.shape)
    teacher = pd.DataFrame(1 / (1 + np.exp(2 - 4 * TRUTH + doubts)), columns=TAGS)
    found = {
        "tagged source": lambda: farfield.adapt((SOURCE, lists(IN_SOURCE)), TARGET),
        "one class each": lambda: farfield.adapt((alone, TAGS[kinds]), TARGET, tags=True),
        "teacher": lambda: farfield.adapt(None, TARGET, teacher=teacher, tags=True),
    }[start]().predictions
    assert average_precision_score(TRUTH, found[SCORES]) > 0.85  # Chance is 0.27.
    assert f1_score(TRUTH, given(found), average="macro") > 0.7


def test_a_tag_that_was_not_asked_for_is_not_absent():
    """A hundred labels know nothing of `bird`, and half of their samples have one."""
    table = labels(TRUTH[:130] & np.c_[np.arange(130) >= 100, np.ones((130, 3), bool)])
    asked = ["cat;dog;fox"] * 100 + ["bird;cat;dog;fox"] * 30
    found, misread = (
        farfield.adapt(None, TARGET, each) for each in (table.assign(asked=asked), table)
    )
    recalls = [given(each.predictions)["bird"][TRUTH[:, 0]].mean() for each in (found, misread)]
    assert recalls[0] > 0.8 and recalls[1] < 0.5
    assert found.per_class.set_index("class").loc["bird", "precision"] > 0.8
    assert "say nothing of these tags, which were not asked for then: bird (100)" in repr(found)


def test_a_column_of_zeros_is_a_tag_that_is_not_given():
    table = pd.DataFrame(TRUTH[:40] * 1, columns=TAGS).assign(owl=0, row=range(40))
    found = farfield.adapt(None, TARGET, table)
    assert found.model.classes == [*TAGS, "owl"] and found.class_shares["owl"] == 0


def test_a_recall_and_an_accuracy_hold_on_new_samples():
    recalls, right, unmarked = [], 0, 0
    for seed in range(6):
        (target, truth), (new, later) = (
            tagged(300, seed, noise=0.3),
            tagged(500, 9 + seed, noise=0.3),
        )
        options = {"recall": {"dog": 0.95}, "accuracy": 0.85}
        table = farfield.adapt(None, target, labels(truth[:200]), **options).model.predict(new)
        recalls.append(given(table)["dog"][later[:, 2]].mean())
        right += ((given(table) == later).all(axis=1) & ~table["review"]).sum()
        unmarked += (~table["review"]).sum()
    assert np.mean(recalls) >= 0.94
    assert right / unmarked >= 0.85 and 300 < unmarked < 2900


def test_suggestions_seek_out_a_rare_tag():
    target, truth = tagged(1000, 4, shares=(0.5, 0.4, 0.3, 0.03), noise=0.2)
    rows = np.r_[np.flatnonzero(~truth[:, 3])[:30], np.flatnonzero(truth[:, 3])[:1]]
    found = farfield.adapt(None, target, labels(truth, "train").iloc[rows])
    assert truth[found.to_label(20)["row"], 3].sum() >= 3  # Chance would give 0.6.


def test_a_stored_model_predicts_and_finds_drift(result, tmp_path):
    result.model.save(tmp_path / "model.safetensors")
    model = farfield.load(tmp_path)
    pd.testing.assert_frame_equal(model.predict(TARGET), result.predictions.drop(columns="row"))
    new, _ = tagged(200, 5, shift=1, shares=(0.05, 0.3, 0.2, 0.9))
    found = farfield.drift(model, new)
    assert found.drifted and not farfield.drift(model, tagged(200, 6, shift=1)[0]).drifted
    np.testing.assert_allclose(found.shares["now"], given(model.predict(new)).mean())
    assert found.shares["now"][3] > 0.6 > 0.15 > found.shares["before"][3]


@pytest.mark.parametrize("setting", [{"method": "pooled"}, {"shares": "even"}])
def test_settings_of_single_classes_are_refused(setting):
    with pytest.raises(farfield.FarfieldError, match="tags have a method of their own"):
        farfield.adapt((SOURCE, lists(IN_SOURCE)), TARGET, **setting)


def test_the_estimator_takes_a_column_for_each_tag():
    y = np.r_[IN_SOURCE, TRUTH].astype(int)
    y[220:], y[200:210, 0] = -1, -1
    domains = np.repeat([1, -1], [200, 600])
    fitted = farfield.AdaptiveClassifier().fit(
        np.r_[SOURCE, TARGET], pd.DataFrame(y, columns=TAGS[::-1]), sample_domain=domains
    )
    assert fitted.classes_.tolist() == TAGS[::-1].tolist()
    assert f1_score(TRUTH, fitted.predict(TARGET), average="macro") > 0.8
    assert average_precision_score(TRUTH, fitted.predict_proba(TARGET)) > 0.95


@pytest.mark.parametrize("count", [2, 3])
def test_scikit_learns_ranking_scorers_take_any_number_of_tags(count):
    fitted = farfield.AdaptiveClassifier().fit(SOURCE, IN_SOURCE[:, :count].astype(int))
    truth, scores = TRUTH[:, :count].astype(int), fitted.predict_proba(TARGET)
    for name, metric in ("average_precision", average_precision_score), ("roc_auc", roc_auc_score):
        assert get_scorer(name)(fitted, TARGET, truth) == pytest.approx(metric(truth, scores))


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    """A tag is a patch of stripes in a corner of its own. Half of the images have labels."""
    home, rng = tmp_path_factory.mktemp("tags"), np.random.default_rng(0)
    (home / "new").mkdir()
    has = rng.random((120, 4)) < 0.4
    for number, own in enumerate(has):
        pixels = rng.normal(128, 3, (64, 64, 3)).astype("u1")
        for tag in np.flatnonzero(own):
            top, left = 32 * (tag // 2), 32 * (tag % 2)
            pixels[top : top + 32, left : left + 32] = stripes(tag, rng, 32)
        Image.fromarray(pixels).save(home / f"new/{number:03}.png")
    rows = [f"{n:03}.png,{';'.join(own) or 'none'},sample" for n, own in enumerate(lists(has[:60]))]
    (home / "labels.csv").write_text("\n".join(["path,tags,purpose", *rows]))
    arguments = [home / "new", "--labels", home / "labels.csv", "--out", home / "result"]
    main(["adapt", *map(str, arguments), "--backbone", "hog"])
    return home, has


def test_predict_sorts_and_maps_each_tag(pictures, tmp_path, capsys):
    home, has = pictures
    both, bare = (np.flatnonzero(has.sum(1) == count)[0] for count in (2, 0))
    files = [str(home / f"new/{number:03}.png") for number in (both, bare)]
    folders = "--sort", str(tmp_path / "sorted"), "--maps", str(tmp_path / "maps")
    capsys.readouterr()
    main(["predict", str(home / "result"), *files, *folders])
    table = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert (given(table).to_numpy() == has[[both, bare]]).all()
    found = {file.relative_to(tmp_path).as_posix() for file in tmp_path.rglob("*.png")}
    own = {f"{kind}/{tag}/{both:03}.png" for kind in ("sorted", "maps") for tag in TAGS[has[both]]}
    assert own | {f"sorted/none/{bare:03}.png"} <= found and len(found) == 6
    for tag in np.flatnonzero(has[both]):
        (evidence,) = farfield.load(home / "result").explain(files[:1], TAGS[tag])
        row, column = np.unravel_index(evidence.argmax(), evidence.shape)
        assert (row // 32, column // 32) == divmod(tag, 2)


def test_a_small_model_keeps_the_tags_as_onnx(pictures, tmp_path, monkeypatch, capsys):
    home, _ = pictures
    seams.shorten_distilling(monkeypatch, 12)
    small, backbone = str(tmp_path / "small"), tiny_cnn(tmp_path / "cnn")
    main(["distill", str(home / "result"), small, "--backbone", backbone])
    assert "gets every tag right" in capsys.readouterr().out
    table = farfield.load(small).predict(home / "new")
    assert average_precision_score(pictures[1], table[SCORES]) > 0.55  # Chance is 0.4.
    main(["onnx", small, str(tmp_path / "small.onnx"), "--all-outputs"])
    images = np.stack([Image.open(file) for file in sorted((home / "new").iterdir())])
    session = onnxruntime.InferenceSession(tmp_path / "small.onnx")
    scores, tags = session.run(["scores", "tags"], {"images": images})
    np.testing.assert_allclose(scores, table[SCORES], atol=0.03)
    assert (tags == given(table)).to_numpy().mean() > 0.97


@pytest.mark.usefixtures("backbones")
def test_the_names_and_the_regions_stay_in_the_model(pictures, tmp_path):
    home, _ = pictures
    images = [np.array(Image.open(f).resize((16, 16))) for f in sorted((home / "new").iterdir())]
    found = farfield.adapt(None, images, classes=["hat", "no-hat", "no entry"], tags=True)
    table, scores = found.predictions, ["score_hat", "score_no entry", "score_no-hat"]
    assert table["score_hat"].corr(table["score_no-hat"], "spearman") < -0.999
    assert "from the class names" in repr(found) and "is a guess" in repr(found)

    found.model.save(tmp_path / "model.safetensors")
    model = farfield.load(tmp_path)
    np.testing.assert_allclose(model.predict(images)[scores], table[scores], atol=1e-3)
    model.to_onnx(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (exported,) = session.run(["scores"], {"images": np.stack(images)})
    np.testing.assert_allclose(exported, table[scores], atol=2e-3)
    hat, no_hat = (model.explain(images[:1], name)[0].ravel() for name in ("hat", "no-hat"))
    assert np.corrcoef(hat, no_hat)[0, 1] < -0.99
    plain = model.predict(farfield.embed(images))
    assert plain["score_hat"].corr(table["score_hat"], "spearman") > 0.3
