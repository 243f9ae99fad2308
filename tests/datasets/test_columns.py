"""Columns that are no classes and no features."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.special import log_softmax, softmax

import farfield
from farfield import FarfieldError
from tests.support import noise_images

RNG = np.random.default_rng(0)
CLASSES = ["cat", "dog", "elk"]
FEATURES = RNG.normal(size=(30, 4))
LOGITS = pd.DataFrame(FEATURES[:, :3], columns=CLASSES)
SCORES = pd.DataFrame(softmax(LOGITS, 1), columns=CLASSES)
DETAILS = {"image_id": range(100, 130), "width": 640, "height": RNG.integers(9, 99, 30), "fold": 0}
DETAILS |= {"time_ms": RNG.random(30), "entropy": RNG.random(30), "label": [0, 1] * 15}
UNHEARD_OF = {"blur": RNG.random(30), "lux": 900 * RNG.random(30), "ok": [0, 1] * 15, "lot": 1}
UNHEARD_OF |= {"best": SCORES.max(axis=1), "lag": RNG.random(30) / 200}


def taught(table, classes=(), target=FEATURES, **options):
    """The scores of a model that has nothing but the teacher to learn from."""
    result = farfield.adapt(None, target, teacher=table, classes=classes or None, **options)
    return result.predictions.filter(like="score_")


@pytest.mark.parametrize("classes", [(), CLASSES])
@pytest.mark.parametrize(
    "table",
    [
        SCORES.assign(**DETAILS, **UNHEARD_OF),
        SCORES.round(2).assign(**DETAILS, blur=UNHEARD_OF["blur"]),
        (100 * SCORES).round(1).assign(**DETAILS, blur=UNHEARD_OF["blur"]),
        LOGITS.assign(**DETAILS),
        (SCORES * 0 + log_softmax(LOGITS, 1)).assign(**UNHEARD_OF),
        LOGITS.add_prefix("logit_").assign(**UNHEARD_OF, logit_max=LOGITS.max(axis=1)),
        SCORES.add_suffix("_prob").assign(**DETAILS, p_value=RNG.random(30)),
        SCORES.rename(columns="P({})".format),
        LOGITS.add_prefix("logit_").join(SCORES.add_prefix("prob_")).assign(prob_max=0.5),
    ],
)
def test_a_teachers_scores_are_found_among_other_columns(table, classes):
    pd.testing.assert_frame_equal(taught(table, classes), taught(SCORES), atol=0.011)


def test_a_class_that_the_teacher_spells_otherwise_is_named(caplog):
    found = taught(SCORES.rename(columns={"elk": "elks"}), CLASSES)
    assert "no scores of elk" in caplog.text and "score_elks" not in found
    pd.testing.assert_frame_equal(found, taught(SCORES[["cat", "dog"]], CLASSES))


def test_classes_may_bear_any_name_if_their_scores_add_up():
    table = SCORES.set_axis(["frame", "size", "time"], axis=1).assign(width=64, yak=0.0)
    found = farfield.adapt(None, FEATURES, teacher=table).model.classes
    assert found == ["frame", "size", "time", "yak"]


@pytest.mark.parametrize(
    ("table", "named"),
    [
        (LOGITS.assign(lux=UNHEARD_OF["lux"]), "cat, dog, elk, lux"),
        (LOGITS.assign(blur=UNHEARD_OF["blur"]), "cat, dog, elk, blur"),
        (SCORES.assign(day=UNHEARD_OF["blur"], night=1 - UNHEARD_OF["blur"]), "day, night"),
        (pd.DataFrame(DETAILS).assign(confidence=0.9), "width, height"),
    ],
)
def test_columns_that_may_or_may_not_be_scores_are_named(table, named):
    with pytest.raises(FarfieldError, match=named):
        farfield.adapt(None, FEATURES, teacher=table)


@pytest.mark.parametrize(("column", "name"), [("photo", "{}.png"), ("id", "{}")])
def test_a_teachers_rows_are_matched_by_any_column_of_the_files_names(tmp_path, column, name):
    files = [tmp_path / f"{n}.png" for n in range(30)]
    for file, pixels in zip(files, noise_images(30), strict=True):
        Image.fromarray(pixels).save(file)
    table = SCORES.assign(**{column: list(map(name.format, range(30)))}).iloc[::-1]
    pd.testing.assert_frame_equal(
        *(taught(each, target=files, backbone="hog") for each in (table, SCORES))
    )


def test_ids_and_sizes_beside_numbered_features_are_no_features(caplog):
    frame, classes = pd.DataFrame(FEATURES).add_prefix("f"), SCORES.idxmax(axis=1)
    plain = farfield.adapt((frame, classes), frame + 0.1)
    target = (frame + 0.1).assign(**DETAILS)
    found = farfield.adapt((frame.assign(**DETAILS), classes), target)
    pd.testing.assert_frame_equal(found.predictions, plain.predictions)
    assert found.model.predict(target)["class"].equals(plain.predictions["class"])
    assert "no features: entropy, fold, height" in caplog.text


def test_probabilities_and_logits_teach_differently():
    """Otherwise the tests above could not tell how a table was read."""
    assert (taught(SCORES + 2) - taught(SCORES)).abs().max().max() > 0.05
