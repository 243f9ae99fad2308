import pytest

from farfield.datasets.class_names import nearest_slip


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("scrach", "scratch"),
        ("Dgo", "dog"),
        ("rolled in scale", "Rolled-in_Scale"),
        ("inclsuoin", "inclusion"),
        ("patchs", "patches"),
        ("type 7", None),
        ("DOG", None),
        ("dig up", None),
        ("ok", None),
    ],
)
def test_a_slip_is_traced_to_the_name_that_was_meant(typed, meant):
    known = ["scratch", "dog", "Rolled-in_Scale", "inclusion", "patches", "type 1", "nok"]
    assert nearest_slip(typed, known) == meant
