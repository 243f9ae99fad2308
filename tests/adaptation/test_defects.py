"""Starting from good samples alone: `normal` and `false_alarms`."""

import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

import farfield
from farfield.cli import main
from tests import seams
from tests.adaptation.desks import tab_at_desk
from tests.support import tiny_dinov2

pytestmark = pytest.mark.slow  # It fits many whole models of images.
KINDS = "dot", "line", "rust"


def part(kind, rng, size=(56, 56), grain=2, level=150):
    """A grey plate, and the place of its flaw."""
    pixels = level + rng.normal(0, 4) + rng.normal(0, grain, (*size, 1)) + np.zeros(3)
    y, x = (int(rng.integers(side // 5, side - side // 5)) for side in size)
    reach = max(2, round((0.001 * size[0] * size[1]) ** 0.5 / 2))
    if kind == "dot":
        pixels[y - reach : y + reach, x - reach : x + reach] -= 70
    elif kind == "line":
        pixels[y, x - 8 : x + 8] += 70
    elif kind == "rust":
        pixels[y - 4 : y + 4, x - 4 : x + 4] += (60, -20, -60)
    return pixels.clip(0, 255).astype(np.uint8), (y, x)


def parts(kinds, seed, **options):
    rng = np.random.default_rng(seed)
    return [part(kind, rng, **options)[0] for kind in kinds]


def write(folder, images):
    folder.mkdir(parents=True, exist_ok=True)
    for number, image in enumerate(images):
        Image.fromarray(image).save(folder / f"{number:02}.png")
    return folder


def adapt(source, target, labels=None, **options):
    return farfield.adapt(source, target, labels, **{"backbone": "hog"} | options)


def says(result, text):
    return any(text in sentence for sentence in result.summary)


GOOD = parts(["good"] * 24, 0)
TRUTH = np.array(["good"] * 42 + [*KINDS] * 6)
NEW = parts(TRUTH, 1)
IS_DEFECT = TRUTH != "good"
TAUGHT = ["dot", "line"] * 4
SOURCE = GOOD + parts(TAUGHT, 2), ["good"] * 24 + TAUGHT


@pytest.fixture(scope="module")
def alone():
    return adapt(None, NEW, normal=GOOD)


@pytest.fixture(scope="module")
def taught():
    return adapt(SOURCE, NEW, {0: "good", 1: "good"}, normal="good")


def test_good_images_alone_find_every_kind_of_defect(alone):
    table = alone.predictions
    assert alone.model.classes == ["normal", "anomalous"]
    assert (table["class"][IS_DEFECT] == "anomalous").all()
    assert (table["class"][~IS_DEFECT] == "anomalous").mean() < 0.15
    assert np.allclose(table["score_normal"] + table["score_anomalous"], 1)
    assert "flagged as defective" in alone.summary[0] and says(alone, "at most 5% of the good")


def test_labeled_kinds_are_named_and_another_is_anomalous(taught):
    said = taught.predictions["class"]
    assert taught.model.classes == ["good", "dot", "line", "anomalous"]
    assert (said[TRUTH == "rust"] == "anomalous").all()
    for kind in ("dot", "line"):
        assert set(said[kind == TRUTH]) <= {kind, "anomalous"}
        assert (said[kind == TRUTH] == kind).mean() > 0.5


@pytest.mark.parametrize("count", [1, 2, 3, 5])
def test_the_first_labeled_defects_cost_nothing(count):
    source = tuple(each[: 24 + count] for each in SOURCE)
    table = adapt(source, NEW, normal="good").predictions
    assert (table["class"][IS_DEFECT] != "good").all()
    assert (table["class"][~IS_DEFECT] != "good").mean() < 0.15


def test_labeled_defects_teach_which_differences_do_not_matter():
    def plates(count, seed):
        """Every second one is faintly rusty, and all have harmless lines."""
        rng, images = np.random.default_rng(seed), parts(["good"] * count, seed)
        for number, image in enumerate(images):
            y, x = rng.integers(8, 48, (2, 2))
            image[y[0], x[0] - 8 : x[0] + 8] += np.uint8(rng.integers(0, 80))
            image[y[1] - 4 : y[1] + 4, x[1] - 4 : x[1] + 4, 0] += np.uint8(25 * (number % 2))
        return images

    known, new = plates(48, 0), plates(60, 1)

    def auroc(defects):
        source = known[::2] + known[1::2][:defects], ["good"] * 24 + ["rust"] * defects
        scores = adapt(source, new, normal="good").predictions["score_good"]
        return roc_auc_score(np.arange(60) % 2, -scores)

    assert auroc(8) > max(0.92, auroc(0) + 0.03)


@pytest.mark.parametrize("defects", [0, 6])
def test_false_alarms_keep_to_the_share_on_average(defects):
    rates = []
    for seed in range(30):
        points = np.random.default_rng(seed).normal(1, 0.2, (19 + defects + 100, 8))
        points[19 : 19 + defects, 0] += 1
        source = points[:-100], ["good"] * 19 + ["bad"] * defects
        result = farfield.adapt(source, points[-100:], normal="good", false_alarms="20%")
        rates.append(1 - result.class_shares["good"])
    assert 0.12 < np.mean(rates) < 0.24


def test_too_few_good_images_say_how_many_are_missing():
    assert says(adapt(None, NEW[:8], normal=GOOD[:12]), "needs 19 good images, so 7 more")
    with pytest.raises(farfield.FarfieldError, match="two or more good images"):
        adapt(None, NEW[:8], normal=GOOD[:1])


def test_copies_of_good_images_do_not_lower_the_threshold():
    table = adapt(None, NEW, normal=GOOD * 3).predictions
    assert (table["class"][~IS_DEFECT] == "anomalous").mean() < 0.15


@pytest.mark.parametrize("classes", [None, "ok,cracked"])
def test_a_source_of_one_class_needs_no_flag_even_if_all_the_target_is_defective(classes):
    result = adapt((GOOD, ["ok"] * 24), NEW[42:], classes=classes)
    assert (result.predictions["class"] == "anomalous").all()
    assert says(result, "Most of the target is flagged")


def test_the_targets_labels_can_be_all_there_is():
    labels = dict.fromkeys(range(20), "good") | {42: "dot"}
    said = adapt(None, NEW, labels, normal="good").predictions["class"]
    assert (said[IS_DEFECT] != "good").all() and (said[~IS_DEFECT] != "good").mean() < 0.15


def test_good_images_of_another_domain_serve_until_labels_restore_the_promise():
    truth = np.array(["good"] * 54 + [*KINDS] * 2)
    new, is_defect = parts(truth, 3, grain=7, level=90), truth != "good"
    first = adapt(None, new, normal=GOOD)
    assert says(first, "another domain") and says(first, "Label 19 more good images")
    later = adapt(None, new, dict.fromkeys(range(19), "normal"), normal=GOOD)
    assert says(later, "cross-validation on 19 good images of the target")
    for result in (first, later):
        flagged = result.predictions["class"] == "anomalous"
        assert flagged[is_defect].all() and flagged[~is_defect].mean() < 0.2
        again = result.model.predict(new)["score_normal"]
        assert np.allclose(again, result.predictions["score_normal"], atol=1e-4)


def test_a_defect_among_the_good_images_is_named_and_hides_no_other(tmp_path):
    good = write(tmp_path / "good", [*GOOD, *parts(["dot"], 5)])
    result = adapt(None, NEW, normal=good)
    assert says(result, "good/24.png") and not says(result, "good/23.png")
    assert (result.predictions["class"][IS_DEFECT] == "anomalous").all()


def test_an_unreadable_good_image_is_named(tmp_path):
    (write(tmp_path / "good", GOOD) / "broken.png").write_bytes(b"no image")
    with pytest.raises(farfield.FarfieldError, match=r"broken\.png"):
        adapt(None, NEW, normal=tmp_path / "good")
    assert len(adapt(None, NEW, normal=tmp_path / "good", skip_unreadable=True).predictions) == 60


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"normal": "goood"}, "neither a folder nor"),
        ({"normal": "gone/"}, "does not exist"),
        ({"normal": "good", "false_alarms": 5}, "between 0 and 1"),
        ({"false_alarms": 0.1}, "--normal"),
        ({"normal": "good", "method": "pooled"}, "method of its own"),
        ({"normal": SOURCE[0][-3:]}, "in another class"),
    ],
)
def test_wrong_settings_are_named(options, message):
    with pytest.raises(farfield.FarfieldError, match=message):
        adapt(SOURCE, NEW, **options)


def test_many_good_images_make_a_bank_of_bounded_size():
    few, many = (adapt(None, NEW, normal=parts(["good"] * n, 4)) for n in (16, 200))
    assert len(many.model.featurizer.bank.points) <= 2 * len(few.model.featurizer.bank.points)
    assert (many.predictions["class"][IS_DEFECT] == "anomalous").all()


@pytest.mark.parametrize("size", [(1200, 1600), (100, 800)])
def test_a_thousandth_of_a_large_image_or_a_strip_decides_and_is_shown(size):
    rng = np.random.default_rng(0)
    (flawed, place), good = part("dot", rng, size), parts(["good"] * 4, 0, size=size)
    result = adapt(None, [flawed], normal=good)
    (evidence,) = result.model.explain([flawed])
    assert result.predictions["score_anomalous"].item() > 0.99 and evidence.shape == size
    peak = np.unravel_index(evidence.argmax(), size)
    assert np.hypot(*np.subtract(peak, place)) < np.prod(size) ** 0.5 / 12


def test_hiding_the_maps_peak_lowers_the_score_more_than_hiding_another_place(taught):
    for image, evidence in zip(NEW[42:48], taught.model.explain(NEW[42:48]), strict=True):
        y, x = np.unravel_index(evidence.argmax(), evidence.shape)
        hidden = [image.copy(), image.copy()]
        for copy, row in zip(hidden, (y, (y + 28) % 56), strict=True):
            copy[max(0, row - 9) : row + 9] = GOOD[0][max(0, row - 9) : row + 9]
        at_peak, elsewhere = taught.model.predict(hidden)["score_good"]
        assert at_peak > elsewhere


def test_anomalous_counts_as_right_for_a_kind_and_the_summary_leads_with_defects():
    labels = pd.DataFrame({"row": range(60), "class": TRUTH, "purpose": "check"})
    result = adapt((GOOD, ["good"] * 24), NEW, labels)
    alarms = (result.predictions["class"][~IS_DEFECT] != "good").sum()
    assert result.accuracy.value == pytest.approx(1 - alarms / 60)
    assert "finds 18 of 18 defective images" in result.summary[1]
    assert result.summary[2].startswith(f"False alarms: {alarms} of 42 good images")


def test_a_recall_of_all_defects_lowers_the_threshold_and_review_is_offered():
    points, is_bad = np.random.default_rng(0).normal(1, 0.2, (640, 8)), np.arange(600) % 2 == 1
    points[40:][is_bad, 0] += 0.6
    classes = np.where(is_bad, "bad", "normal")[:200]
    labels = pd.DataFrame({"row": range(200), "class": classes, "purpose": "sample"})

    def found(**goals):
        table = farfield.adapt(None, points[40:], labels, normal=points[:40], **goals).predictions
        return (table["class"] != "normal")[is_bad][100:].mean(), table

    recall, table = found(recall={"anomalous": 0.97}, accuracy=0.9)
    assert found()[0] < 0.9 < recall and 0 < table["review"].mean() < 1


def test_suggestions_include_the_suspects(alone):
    assert IS_DEFECT[alone.to_label(10)["row"]].sum() >= 5


def test_drift_sees_a_new_camera(alone):
    assert not farfield.drift(alone.model, parts(TRUTH, 7)).drifted
    assert farfield.drift(alone.model, parts(TRUTH, 7, grain=7)).drifted


@pytest.mark.parametrize("backbone", ["hog", "dinov2", "features"])
def test_a_saved_a_pickled_and_an_onnx_model_give_the_same_answers(backbone, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    source, new = SOURCE, np.stack(NEW[36:])
    if backbone == "features":
        source, new = (farfield.embed(SOURCE[0], "hog"), SOURCE[1]), farfield.embed(new, "hog")
    if backbone == "dinov2":  # with good images alone
        source = GOOD[:4], ["good"] * 4
    name = tiny_dinov2(tmp_path / "dino") if backbone == "dinov2" else "hog"
    result = adapt(source, new, {0: "good"}, normal="good", backbone=name)
    model, columns = result.model, [f"score_{each}" for each in result.model.classes]
    model.save(tmp_path / "model.safetensors")
    for twin in (farfield.load(tmp_path), pickle.loads(pickle.dumps(model))):
        assert np.allclose(twin.predict(new)[columns], result.predictions[columns], atol=1e-4)
    model.to_onnx(tmp_path / "model.onnx", all_outputs=True)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (given,), expected = session.get_inputs(), model.predict(new)
    scores, answers = session.run(["scores", "class"], {given.name: np.asarray(new)})
    assert np.allclose(scores, expected[columns], atol=0.02)
    assert np.array(model.classes)[answers].tolist() == expected["class"].tolist()


def test_the_command_line_keeps_the_settings_and_the_desk_learns(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "good", GOOD)
    write(tmp_path / "new", NEW)
    main(["adapt", "new", "--normal", "good/", "--false-alarms", "10%", "--backbone", "hog"])
    main(["adapt", "new"])
    assert capsys.readouterr().out.count("at most 10% of the good images") == 2
    assert json.loads((tmp_path / "result/round.json").read_text())["settings"]["normal"] == "good/"
    monkeypatch.chdir(tmp_path.parent)
    with tab_at_desk(tmp_path / "result") as tab:
        assert {"normal", "anomalous"} == {each["name"] for each in tab.ask("state")["classes"]}
        tab.label({0: "normal", 42: "dot", 45: "dot", 43: "anomalous"})
    table = pd.read_csv(tmp_path / "result/predictions.csv")
    assert (table["class"][TRUTH == "dot"] == "dot").mean() > 0.5


def test_the_example_runs_as_its_message_says(tmp_path, monkeypatch):
    main(["example", str(tmp_path / "parts")])
    with pytest.raises(SystemExit, match="in use"):
        main(["example", str(tmp_path / "parts")])
    monkeypatch.chdir(tmp_path / "parts")
    main(["adapt", "new", "--normal", "good", "--backbone", "hog"])
    table = pd.read_csv("result/predictions.csv").merge(pd.read_csv("answers.csv"), on="path")
    assert ((table["class_x"] == "normal") == (table["class_y"] == "good")).mean() > 0.9


def test_each_kinds_map_points_at_its_own_flaw(taught):
    image = GOOD[0].copy()
    image[12:16, 12:16] -= 70
    image[42, 30:46] += 70
    for kind, place in (("dot", (14, 14)), ("line", (42, 38))):
        (evidence,) = taught.model.explain([image], kind)
        assert np.hypot(*np.subtract(np.unravel_index(evidence.argmax(), (56, 56)), place)) < 12


def test_the_announced_wait_covers_all_blocks_of_files(monkeypatch, caplog):
    seams.slow_down_embedding(monkeypatch, 4)
    seams.answer_images_in_batches(monkeypatch, 80)
    farfield.adapt(None, parts(["good"] * 300, 71), normal=parts(["good"] * 4, 72), backbone="hog")
    # A block takes under a minute. The estimate allows for the files that the bank has cached.
    ((minutes, files),) = re.findall(r"about ([\d.]+) min for (\d+) new files", caplog.text)
    assert 200 < int(files) <= 304 and float(minutes) == pytest.approx(int(files) / 80, rel=0.2)
