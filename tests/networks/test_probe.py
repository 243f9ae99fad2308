import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from farfield.datasets.roles import Labeled
from farfield.networks.classifiers import probe_classifier
from farfield.networks.embedding import run_network
from farfield.networks.knn import nearest_neighbours
from farfield.shallow.probe import fit_probe
from farfield.shallow.regression import one_hot, regression_path
from tests.support import noise_images
from tests.training import same_weights, tiny_encoder

LABELS = np.arange(120) % 3
FEATURES = (np.random.default_rng(0).normal(size=(120, 6)) + np.eye(6)[LABELS]).astype(np.float32)
TRAIN, REST = (Labeled(rows, LABELS[rows]) for rows in np.split(np.arange(120), [80]))


@pytest.mark.parametrize("count", [5, 120])
def test_a_path_of_penalties_equals_scikit_learns_fits(count):
    inputs, labels, Cs = FEATURES[:count], LABELS[:count], (0.2, 2, 20)
    for C, found in zip(Cs, regression_path(inputs, one_hot(labels, 3), Cs), strict=True):
        assert np.allclose(
            found.weight, LogisticRegression(C=C).fit(inputs, labels).coef_, atol=0.02
        )


def test_knn_equals_scikit_learns():
    peer = KNeighborsClassifier(20, weights=lambda d: np.exp((1 - d) / 0.07), metric="cosine")
    expected = peer.fit(FEATURES[:80], TRAIN.labels).predict(FEATURES[80:])
    assert np.array_equal(nearest_neighbours(FEATURES, TRAIN, REST.rows), expected)


def test_a_probe_becomes_a_network_with_the_same_logits():
    probe = fit_probe(FEATURES, TRAIN, REST)
    assert np.allclose(
        run_network(probe_classifier(None, probe), FEATURES), probe.logits(FEATURES), atol=1e-4
    )


def test_probing_leaves_weights_and_batch_statistics_alone():
    encoder, images = tiny_encoder(), noise_images(6)
    assert np.allclose(
        run_network(encoder, images)[:1], run_network(encoder, images[:1]), atol=1e-5
    )
    assert same_weights(encoder, tiny_encoder())
