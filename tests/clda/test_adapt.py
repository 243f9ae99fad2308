import numpy as np
import pytest

from farfield.clda.tasks import FewShot
from farfield.core.methods import find_method
from farfield.datasets.roles import Split
from farfield.datasets.shot_splits import make_shot_split
from farfield.networks.embedding import run_network
from farfield.networks.training import Runtime, train
from tests.support import TINY, manifest_of, noise_images
from tests.training import NETWORK_METHODS, same_weights, tiny_encoder

TABLE = make_shot_split(manifest_of(), ("a", "b"), 1, 0, validation_shots=1)


def adapted(method, table=TABLE, inputs=None, steps=5):
    start = tiny_encoder() if inputs is None else None
    data = FewShot.of(noise_images(160) if inputs is None else inputs, Split(table))
    recipe = TINY.but(adapt=TINY.adapt.but(steps=steps))
    task = find_method("clda", method).make_task(start, data, recipe, 0, Runtime())
    return task.classifier, train(task, recipe.adapt, method)


@pytest.mark.parametrize("method", NETWORK_METHODS)
def test_test_and_validation_labels_change_no_weight(method):
    relabeled = TABLE.copy()
    relabeled.loc[TABLE["role"].isin(["test", "validation"]), "class"] = "w"
    assert same_weights(adapted(method)[0], adapted(method, relabeled)[0])


@pytest.mark.parametrize("method", NETWORK_METHODS)
def test_each_method_learns_on_frozen_features(method):
    classes = np.arange(160) // 10 % 4
    features = np.eye(4).repeat(8, axis=1)[classes] + np.random.default_rng(0).normal(
        0, 0.3, (160, 32)
    )
    classifier, _ = adapted(method, inputs=features.astype(np.float32), steps=60)
    assert (
        run_network(classifier, features.astype(np.float32)[40:80]).argmax(1) == classes[40:80]
    ).mean() > 0.9


@pytest.mark.parametrize(
    ("method", "alpha", "beta"), [("clda", 1, 4), ("clda_clusters", 1, 0), ("clda_instances", 0, 4)]
)
def test_the_log_holds_each_term_and_they_add_up(method, alpha, beta):
    for point in adapted(method)[1]:
        total = point["supervised"] + alpha * point["clusters"] + beta * point["instances"]
        assert (
            point["loss"] == pytest.approx(total, rel=1e-5) and 1 <= point["classes_covered"] <= 4
        )
