"""Each method beats its plain baseline on a problem made for it, and not without its own term."""

from functools import cache

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import farfield
from farfield.core.methods import method_files
from farfield.datasets.digits import load_mnist
from farfield.datasets.roles import Labeled
from farfield.networks.devices import CPU
from farfield.udg import negatives
from farfield.udg.evaluation import Probing
from farfield.udg.methods import domain_bridging as bridging
from farfield.udg.pretrain import Unlabeled
from tests import seams
from tests.support import TINY

pytestmark = pytest.mark.slow  # It trains, exports or builds many networks.
EACH = 120
CLASSES, DOMAINS = np.arange(2 * EACH) % 4, np.repeat(["source", "target"], EACH)
IN_TARGET = (DOMAINS == "target")[:, None]
AXES = np.eye(16)
RECIPE = TINY.but(
    adapt=TINY.adapt.but(steps=120, batch_size=8, unlabeled_batch_size=32, learning_rate=0.01)
)


def noise(scale, seed=0):
    return np.random.default_rng(seed).normal(0, scale, (2 * EACH, 16))


def shifted():
    """The target lies toward one class."""
    return AXES[CLASSES] + noise(0.15) + IN_TARGET * (1.2 * AXES[0] + 0.6 * AXES[9])


def unrelated():
    """The target's classes lie on other axes, as clusters that one label shows poorly."""
    return AXES[CLASSES + 4 * IN_TARGET[:, 0]] + noise(0.17, 3)


def loose():
    return AXES[CLASSES + 4 * IN_TARGET[:, 0]] + noise(0.25)


def swapped():
    """Two classes change places in the target."""
    return AXES[np.where(IN_TARGET[:, 0], np.array([1, 0, 2, 3])[CLASSES], CLASSES)] + noise(0.2)


def alike():
    return AXES[CLASSES] + noise(0.4)


def two_views(first, second):
    return np.stack([cdist(first, first), cdist(second, second)])


def one_good_view():
    """Three more matrices are rough in the source, and misleading in the target."""
    misled = AXES[(CLASSES + IN_TARGET[:, 0]) % 4]
    views = [AXES[CLASSES] + noise(0.05), *(misled + noise(0.3, seed) for seed in (1, 2, 3))]
    return np.stack([cdist(view, view) for view in views])


def one_blind_view():
    """The first matrix tells the classes and the domains apart, and the second neither."""
    return two_views(AXES[CLASSES] + noise(0.3) + IN_TARGET * AXES[9], noise(1, 1))


def one_treacherous_view():
    """The second matrix is perfect in the source, and far off and misleading in the target."""
    return two_views(
        AXES[CLASSES] + noise(0.3),
        AXES[np.where(IN_TARGET[:, 0], np.arange(2 * EACH) // 4 % 4, CLASSES)]
        + IN_TARGET * AXES[9],
    )


# Method: problem, target labels a class, plain baseline, and the settings that turn its term off.
# A method with no such settings is nothing but its term.
GAINS = {
    "ent": (unrelated, 1, "s_plus_t", {"entropy_weight": 0}),
    "mme": (unrelated, 1, "s_plus_t", {"entropy_weight": 0}),
    "clda": (unrelated, 1, "s_plus_t", {"alpha": 0, "beta": 0}),
    "clda_softmax": (unrelated, 1, "s_plus_t", {"alpha": 0, "beta": 0}),
    "clda_cosine": (unrelated, 1, "s_plus_t", {"alpha": 0, "beta": 0}),
    "clda_clusters": (unrelated, 1, "s_plus_t", {"alpha": 0}),
    "clda_instances": (unrelated, 1, "s_plus_t", {"beta": 0}),
    "farfield": (unrelated, 1, "s_plus_t", {"consistency": 0}),
    "pooled": (shifted, 1, "source_only", None),
    "centring": (shifted, 0, "source_only", {"strength": 0}),
    "coral": (shifted, 0, "source_only", None),
    "linear_ot": (shifted, 0, "source_only", None),
    "subspace": (shifted, 0, "source_only", None),
    "self_training": (loose, 1, "pooled", None),
    "auto": (shifted, 0, "source_only", None),
    "kernel_svm_at": (alike, 1, "kernel_svm_t", None),
    "kernel_fr": (swapped, 3, "kernel_svm_at", None),
    "kernel_asvm": (alike, 1, "kernel_svm_t", None),
    "kernel_mkl": (one_good_view, 1, "kernel_svm_at", None),
    "kernel_dtsvm": (one_treacherous_view, 1, "kernel_mkl", {"theta": 1e6}),
    "kernel_amkl": (shifted, 1, "kernel_dtsvm", {"prelearned_penalty": 1e9}),
    "kernel_amkl_cv": (one_blind_view, 3, "kernel_dtsvm", None),
    "kernel_farfield": (loose, 1, "kernel_svm_t", {"rounds": 0}),
}
BASELINES = {"s_plus_t", "probe", "source_only", "kernel_svm_t"}
MARGIN = 4


@cache
def accuracy(problem, shots, method, **settings):
    params = {
        "methods": {method.removeprefix("kernel_") if "kernel" in method else method: settings}
    }
    found = farfield.compare(
        problem(), CLASSES, DOMAINS, method, source="source", shots=shots, params=params,
        recipe=RECIPE,
    )  # fmt: skip
    return found.scores["accuracy"].item()


def test_every_few_shot_method_has_its_problem():
    files, covered = method_files("clda"), {*GAINS, *BASELINES, "finetune"}  # farfield on pixels
    assert {files[name] for name in covered} == set(files.values())


@pytest.mark.parametrize("method", GAINS)
def test_a_few_shot_method_gains_by_its_own_term(method):
    problem, shots, baseline, off = GAINS[method]
    bar = accuracy(problem, shots, baseline) + MARGIN
    assert accuracy(problem, shots, method) > bar
    assert off is None or accuracy(problem, shots, method, **off) < bar


@cache
def digits():
    """Three domains: ink of another colour on another paper."""
    (ink, classes), rng = load_mnist(), np.random.default_rng(0)
    rows = rng.permutation(np.flatnonzero(classes < 5))[:900]
    small = ink[rows, 2:-2, 2:-2, None] / 255
    domains, (paper, pen) = np.arange(900) % 3, np.array([[0, 60, 20], [255, 200, 160]])
    pixels = paper[domains, None, None, None] + small * (pen - paper)[domains, None, None, None]
    return (
        (pixels + rng.uniform(0, 50, (900, 1, 1, 3))).clip(0, 255).astype(np.uint8),
        classes[rows],
        domains,
    )


@cache
def unseen_accuracy(method, steps=120):
    schedule = TINY.pretrain.but(steps=steps, batch_size=32, negatives=256, projector_width=64)
    params = {"udg": {"settings": "all_correlated", "fractions": 2, "draws": 4}}
    found = farfield.compare_unseen(
        *digits(), method, params=params, recipe=TINY.but(pretrain=schedule)
    )
    return found.scores.query("evaluation == 'linear'")["accuracy"].mean()


@pytest.mark.parametrize("method", ["moco", "adco", "darling", "farfield"])
def test_pretraining_gains_by_its_loss(method, monkeypatch):
    seams.shorten_domain_classifier(monkeypatch)
    ours = method == "farfield"
    bar = unseen_accuracy("random_matched" if ours else "random") + MARGIN
    assert unseen_accuracy(method) > bar
    # With no loss only BatchNorm's statistics move, for which a few steps are enough.
    for module, loss in (
        (negatives, "info_nce"),
        (negatives, "darling_loss"),
        (bridging, "same_domain_loss"),
    ):
        monkeypatch.setattr(module, loss, lambda first, *_: 0 * first.sum())
    assert unseen_accuracy(method, steps=20) < bar


def test_spreading_gains_on_a_frozen_backbone_and_never_sees_the_test_domain():
    rows, rng = np.arange(1200), np.random.default_rng(0)
    classes, domains = rows % 4, rows // 400
    features = (AXES[classes] + 0.5 * AXES[8 + domains] + rng.normal(0, 0.3, (1200, 16))).astype(
        "f4"
    )
    train, none, test = Labeled(rows[:4], classes[:4]), Labeled(rows[:0], rows[:0]), rows[800:]

    def right(features, unlabeled):
        rival = bridging.DomainBridgingMethod().frozen_probe(
            Unlabeled(features, unlabeled, domains[unlabeled]), 0
        )
        probing = Probing(features, none, CPU, rival)
        return probing, 100 * (probing.linear(train, test) == classes[test]).mean()

    bar = 100 * (Probing(features, none, CPU).linear(train, test) == classes[test]).mean() + MARGIN
    probing, gained = right(features, rows[:800])
    assert gained > bar > right(features, rows[:4])[1]
    blind = right(np.r_[features[:800], features[:400]], rows[:800])[0]
    assert np.array_equal(blind.latest.weight, probing.latest.weight)
