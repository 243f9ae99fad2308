import numpy as np
import pytest

import farfield

KNOWN = ["scratch", "dog", "Rolled-in_Scale", "inclusion", "patches", "type 1", "nok"]
FEATURES = np.random.default_rng(0).normal(size=(21, 4))


def classes_after(label):
    return farfield.adapt((FEATURES, KNOWN * 3), FEATURES + 0.1, {0: label}).model.classes


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("scrach", "scratch"),
        ("Dgo", "dog"),
        ("rolled in scale", "Rolled-in_Scale"),
        ("inclsuoin", "inclusion"),
        ("patchs", "patches"),
    ],
)
def test_a_misspelled_label_is_refused_with_the_name_that_was_meant(typed, meant):
    with pytest.raises(farfield.FarfieldError, match=f"the nearest is '{meant}'"):
        classes_after(typed)


@pytest.mark.parametrize("typed", ["type 7", "dig up", "ok"])
def test_a_name_that_only_resembles_another_is_a_new_class(typed):
    assert set(classes_after(typed)) == {*KNOWN, typed}


def test_letter_case_makes_no_new_class():
    assert set(classes_after("DOG")) == set(KNOWN)
