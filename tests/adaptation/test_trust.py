"""What a result says of its model is true, and the saved model keeps its promises."""

import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageFilter
from sklearn.metrics import confusion_matrix, precision_score, recall_score

import farfield
from farfield.cli import main
from tests.support import BEE, shifted_clusters

SOURCE, TARGET, TRUTH = shifted_clusters(noise=0.45, sizes=(300, 100, 100, 100), shift=0.5)
_, FRESH, FRESH_TRUTH = shifted_clusters(1, (900, 300, 300, 300), 0.45, 0.5)


def drawn(count, seed=0, purpose="sample", truth=TRUTH):
    rows = np.random.default_rng(seed).permutation(len(truth))[:count]
    return pd.DataFrame({"row": rows, "class": truth[rows], "purpose": purpose})


def test_sample_labels_train_and_measure():
    found = [farfield.adapt(SOURCE, TARGET, drawn(80, seed)) for seed in range(50)]
    trained = farfield.adapt(SOURCE, TARGET, drawn(80, 0, "train"))
    assert trained.accuracy is None and found[0].metrics()["sample_labels"] == 80
    turned = np.roll(list("abcd"), 1)[np.searchsorted(list("abcd"), TRUTH)]  # Only labels can tell.
    right = [
        (
            farfield.adapt(SOURCE, TARGET, drawn(80, 0, why, turned)).predictions["class"] == turned
        ).mean()
        for why in ("sample", "check")
    ]
    assert right[0] > 0.7 and right[1] < 0.2
    true = np.array([(each.model.predict(FRESH)["class"] == FRESH_TRUTH).mean() for each in found])
    assert np.mean([each.accuracy.value for each in found]) == pytest.approx(true.mean(), abs=0.03)
    assert (
        sum(r.accuracy.low <= t <= r.accuracy.high for r, t in zip(found, true, strict=True)) >= 46
    )
    assert np.mean([r.predictions["score"].mean() for r in found]) == pytest.approx(
        true.mean(), abs=0.05
    )


def test_a_groups_photographs_share_a_fold():
    rng = np.random.default_rng(0)
    parts, classes = rng.normal(size=(30, 64)), rng.choice(["a", "b"], 30)
    target = parts.repeat(4, 0) + rng.normal(0, 0.05, (120, 64))
    source = rng.normal(size=(8, 64)), ["a", "b"] * 4
    labels = pd.DataFrame({"row": range(120), "class": classes.repeat(4), "purpose": "sample"})
    as_copies = farfield.adapt(source, target, labels).accuracy
    fair = farfield.adapt(source, target, labels.assign(group=labels["row"] // 4)).accuracy
    assert fair.value < 0.75 and fair.high - fair.low > 0.3 and as_copies == fair
    alone, grouped = (
        farfield.adapt(SOURCE, TARGET, drawn(80).assign(group=names)).accuracy
        for names in (np.arange(80), np.arange(80) // 8)
    )
    assert grouped.high - grouped.low > 2 * (alone.high - alone.low)


def test_each_classs_figures_equal_scikit_learns():
    result = farfield.adapt(SOURCE, TARGET, labels := drawn(150, purpose="check"))
    pair, table = (labels["class"], result.predictions["class"][labels["row"]]), result.per_class
    assert np.allclose(table["recall"], recall_score(*pair, average=None))
    assert np.allclose(table["precision"], precision_score(*pair, average=None))
    assert np.array_equal(result.confusion, confusion_matrix(*pair))
    assert (table["recall_low"] < table["recall"]).all()
    assert result.metrics()["largest_class"] == pytest.approx(
        100 * (pair[0] == "a").mean(), abs=0.01
    )
    assert set(result.mistakes["row"]) == set(
        labels["row"][pair[0].to_numpy() != pair[1].to_numpy()]
    )


def test_a_slip_in_the_labels_is_doubted_beside_its_nearest_labeled_samples():
    source, target, truth = shifted_clusters(noise=0.1, shift=0.2)
    labels = {row: truth[row] for row in range(0, 240, 8)} | {0: "d"}
    result = farfield.adapt(source, target, labels)
    (mistake,) = result.mistakes.to_dict("records")
    assert (mistake["row"], mistake["predicted"], mistake["doubted"]) == (0, "a", True)
    assert set(np.r_[truth, source[1]][mistake["nearest"]]) == {"a"} and "doubts 1" in repr(result)


def test_a_saved_model_gives_the_recall_and_accuracy_that_were_asked(tmp_path):
    recalls, plain, accuracies = [], [], []
    for seed in range(8):
        result = farfield.adapt(SOURCE, TARGET, drawn(150, seed), recall={"b": 0.9}, accuracy=0.92)
        result.model.save(tmp_path / "model")
        table = farfield.load(tmp_path / "model").predict(FRESH)
        recalls.append((table["class"][FRESH_TRUTH == "b"] == "b").mean())
        plain.append(
            (table.filter(like="score_").idxmax(axis=1)[FRESH_TRUTH == "b"] == "score_b").mean()
        )
        accuracies.append((table["class"] == FRESH_TRUTH)[~table["review"]].mean())
    assert np.mean(recalls) >= 0.88 > np.mean(plain) and np.nanmean(accuracies) >= 0.91
    assert "false alarms" in repr(result) and "on average" in repr(result)
    assert "review" not in farfield.adapt(SOURCE, TARGET, recall={"b": 0.9}).predictions


def test_too_few_labels_are_counted_and_likely_ones_suggested():
    labels = drawn(10)
    result = farfield.adapt(SOURCE, TARGET, labels, recall="b=0.9", accuracy=0.95)
    assert f"needs {9 - (labels['class'] == 'b').sum()} more labels of 'b'" in repr(result)
    assert "9 more sample labels" in repr(result) and result.predictions["review"].all()
    assert (TRUTH[result.to_label(14)["row"]] == "b").mean() >= 0.3


def test_eight_labels_prove_no_calibration():
    assert not farfield.adapt(SOURCE, TARGET, drawn(300, purpose="train")).calibrated
    assert farfield.adapt(SOURCE, TARGET, drawn(300)).calibrated


def test_labels_vouch_only_for_the_target_that_they_were_drawn_from(tmp_path):
    source, target, truth = shifted_clusters(noise=0.1, shift=0.2)
    labels = drawn(40, purpose="check", truth=truth)
    farfield.adapt(source, target, labels).save(tmp_path)
    grown, truths = np.r_[target, np.roll(target[::2], 5, 1)], np.r_[truth, truth[::2]]
    for options in ({"labels": labels}, {"earlier": tmp_path}):
        result = farfield.adapt(source, grown, **options)
        true = (result.predictions["class"] == truths).mean()
        assert result.accuracy.low < true < 0.85 and "Label a new random sample" in repr(result)
    asked = result.to_label(0, check=20)
    assert (asked["row"] >= 240).all()
    mended = farfield.adapt(
        source, grown, asked.assign(**{"class": truths[asked["row"]]}), earlier=tmp_path
    )
    assert mended.accuracy.value == pytest.approx(true, abs=0.08) and "say nothing" not in repr(
        mended
    )


@pytest.mark.parametrize(("size", "count"), [(20, 0), (24, 10), (60, 0), (600, 0), (600, 200)])
def test_few_known_samples_are_flagged_whatever_the_size_and_labels(size, count):
    flagged = []
    for seed in range(5):
        source, target, truth = shifted_clusters(seed, (size // 4,) * 4, 0.6)
        model = farfield.adapt(source, target, drawn(count, seed, truth=truth)).model
        fresh = shifted_clusters(seed + 9, (100,) * 4, 0.6)[1]
        flagged.append((model.predict(fresh)["unfamiliar"] > 0.5).mean())
    assert np.mean(flagged) <= 0.06


def test_drift_on_the_command_line(folders, tmp_path, capsys):
    files, out = sorted(folders[1].rglob("*.png")), str(tmp_path / "result")
    farfield.adapt(folders[0], files[:60], backbone="hog").save(out)
    main(["drift", out, *map(str, files[60:])])
    assert capsys.readouterr().out.startswith("No drift")
    (tmp_path / "now").mkdir()
    for number, file in enumerate(files[60:]):
        blur = ImageFilter.GaussianBlur(3 * (number >= 5))
        Image.open(file).filter(blur).save(tmp_path / "now" / file.name)
    with pytest.raises(SystemExit) as stop:
        main(["drift", out, str(tmp_path / "now")])
    assert stop.value.code == 3 and "Predicted class shares" in capsys.readouterr().out
    found = farfield.drift(out, tmp_path / "now")
    assert set(found.files["row"][-5:]) == set(range(5)) and found.shares[
        "now"
    ].sum() == pytest.approx(1)
    with pytest.raises(farfield.FarfieldError, match="5 or more files"):
        farfield.drift(out, files[:2])


def test_the_flags_reach_the_saved_model(folders, tmp_path, capsys):
    out, truth = str(tmp_path / "result"), np.tile(["=ant", BEE, "dög"], 30)
    drawn(45, truth=truth).to_csv(tmp_path / "labels.csv", index=False)
    flags = (
        f"--labels {tmp_path}/labels.csv --recall dög=90% --accuracy 0.9 --shares even --check 4"
    )
    main(["adapt", *map(str, folders), "--out", out, "--backbone", "hog", *flags.split()])
    assert "For a recall of 90%" in capsys.readouterr().out
    assert set(pd.read_csv(f"{out}/to_label.csv")["purpose"]) == {"train", "check"}
    main(["predict", out, str(folders[1])])
    assert pd.read_csv(io.StringIO(capsys.readouterr().out))["review"].dtype == bool


def test_the_accuracy_stays_true_after_the_least_sure_samples_were_labeled():
    gaps = []
    for seed in range(6):
        rng, truth = np.random.default_rng(seed), np.arange(300) % 2
        source, target, fresh = (
            np.c_[
                truth - 0.5 + rng.normal(0, 0.6, 300), rng.normal(0, 0.6, (300, 3)), np.full(300, 3)
            ]
            for _ in range(3)
        )
        hard = farfield.adapt((source, truth), target).predictions.nsmallest(120, "score")
        labels = pd.DataFrame({"row": hard["row"], "class": truth[hard["row"]], "purpose": "train"})
        asked = farfield.adapt((source, truth), target, labels).to_label(0, sample=80)
        labels = pd.concat([labels, asked.assign(**{"class": truth[asked["row"]]})])
        result = farfield.adapt((source, truth), target, labels)
        right = result.model.predict(fresh)["class"] == truth.astype(str)
        gaps.append(result.accuracy.value - right.mean())
    assert abs(np.mean(gaps)) < 0.04  # The easy rest alone overstates it by ten points.


def test_shares_that_leave_nothing_for_the_other_classes_are_refused():
    with pytest.raises(farfield.FarfieldError, match="more than 1"):
        farfield.adapt((np.eye(4), list("abab")), np.eye(4), shares="a=60")
