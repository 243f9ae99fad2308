"""`adapt`'s views as the representation of a comparison."""

import numpy as np
import pytest

import farfield
from farfield.methods.auto import view_space
from tests.support import TINY, stripes, tiny_dinov2

CLASSES, DOMAINS = np.tile(["a", "b", "c"], 20), np.repeat(["day", "night"], 30)


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    dino = str(tiny_dinov2(tmp_path_factory.mktemp("dino"), blocks=4))
    return TINY.but(backbone=dino, weights="pretrained", frozen=True, views=True)


@pytest.fixture
def images():
    rng = np.random.default_rng(0)
    return np.array([stripes(number % 3, rng) // (1 + number // 30) for number in range(60)])


def test_a_plain_method_gets_the_coordinates_that_auto_works_in(recipe, images):
    seen = {}

    class Plain(farfield.FewShotMethod):
        name = "plain"

        def fit(self, data):
            seen["plain"] = data.samples.features[data.rows]
            return farfield.LinearProbe(np.ones((3, data.features.shape[1])), np.zeros(3))

    class OnViews(Plain):
        name, reads_views = "on_views", True

        def fit(self, data):
            assert len(data.samples.views) == 16 and not data.prelearned()
            seen["auto"] = view_space(data).coordinates(data.rows)
            return farfield.LinearProbe(np.ones((3, 16)), np.zeros(3))

    farfield.compare(images, CLASSES, DOMAINS, [Plain(), OnViews()], source="day", recipe=recipe)
    assert np.allclose(seen["plain"], seen["auto"], atol=1e-5)


@pytest.mark.parametrize("method", ["auto", "pooled", "s_plus_t", "kernel_fr"])
def test_a_saved_model_answers_as_the_method_did(method, recipe, images, tmp_path):
    found = farfield.compare(images, CLASSES, DOMAINS, method, source="day", recipe=recipe)
    found.model(method).save(tmp_path / "model.safetensors")
    said = farfield.load(tmp_path / "model.safetensors").predict(images[30:])["class"]
    right_in_test = round(found.scores["accuracy"].item() * 21 / 100)
    assert right_in_test > 14 or method == "s_plus_t"  # Its five steps teach it little.
    assert right_in_test <= (said == CLASSES[30:]).sum() <= right_in_test + 9


def test_the_unseen_domain_has_no_part_in_the_model(recipe, images):
    params = {"udg": {"settings": "all_correlated", "fractions": 50, "test_domains": ["night"]}}

    def scores(pixels):
        found = farfield.compare_unseen(
            pixels, CLASSES, DOMAINS, ["farfield"], params=params, recipe=recipe
        )
        return found.model("farfield").predict(images).filter(like="score_")

    inverted = np.r_[images[:30], 255 - images[30:]]
    assert np.allclose(scores(images), scores(inverted), atol=1e-5)
