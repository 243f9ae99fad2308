import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import LinearConstraint, minimize
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.metrics import average_precision_score
from sklearn.svm import SVC

from farfield import AdaptiveMKL, FarfieldError
from farfield.core.methods import find_method
from farfield.datasets.roles import Split
from farfield.datasets.shot_splits import make_shot_split
from farfield.experiments.few_shot import fit_and_score
from farfield.features.representations import Features
from farfield.kernels.base_kernels import base_gammas, kernel_stack
from farfield.kernels.problem import Problem
from farfield.methods import transductive_ridge as transductive
from farfield.methods.amkl_cv import held_out_maps
from tests.support import SEEDS, manifest_of
from tests.training import KERNEL_METHODS

TRUTH, TARGET, KNOWN = np.arange(60) % 3, np.arange(60) >= 30, slice(36)
LABELS = np.where(np.arange(60) < 36, TRUTH, -1)


def make_estimator(method, **settings):
    return find_method("amkl", method, {"amkl": settings}).estimator()


def shifted_domains(seed=0):
    points = (
        np.random.default_rng(seed).normal(0, 0.3, (60, 4))
        + np.eye(4)[TRUTH]
        + 0.4 * TARGET[:, None]
    )
    return np.stack([cdist(points, points), cdist(points, points, "cityblock")])


def kernels_of(distances):
    return kernel_stack(distances, base_gammas(distances[:, KNOWN, KNOWN]))[:, :, KNOWN]


def svc_outputs(kernel, members, c):
    svc = SVC(kernel="precomputed").fit(kernel[np.ix_(members, members)], TRUTH[members] == c)
    return svc.decision_function(kernel[:, members])


@pytest.mark.parametrize("method", KERNEL_METHODS)
def test_each_method_is_an_estimator_that_learns(method):
    distances = shifted_domains()
    estimator = clone(make_estimator(method)).fit(distances, LABELS, TARGET)
    assert estimator.score(distances[:, 36:], TRUTH[36:]) > 0.8


@pytest.mark.parametrize("method", ["svm_t", "svm_at", "fr"])
def test_a_baseline_equals_a_loop_over_svcs(method):
    distances = shifted_domains()
    members = np.arange(30 if method == "svm_t" else 0, 36)
    factor = 1 + (TARGET[:, None] == TARGET[KNOWN]) * (method == "fr")
    expected = np.mean([svc_outputs(k * factor, members, 1) for k in kernels_of(distances)], axis=0)
    found = make_estimator(method).fit(distances, LABELS, TARGET).decision_function(distances)
    assert np.allclose(found[36:, 1], expected[36:], atol=2e-3)


def test_amkl_is_the_svm_of_its_learned_kernel():
    distances, members = shifted_domains(), np.arange(36)
    model, kernels = AdaptiveMKL().fit(distances, LABELS, TARGET), kernels_of(distances)
    prelearned = np.reshape([svc_outputs(k, members, 0) for k in kernels], (2, 20, 60)).mean(1)
    kernel = np.tensordot(model.weights_[0], kernels, 1) + prelearned.T @ prelearned[:, KNOWN] / 20
    assert np.allclose(
        model.decision_function(distances)[:, 0], svc_outputs(kernel, members, 0), atol=5e-3
    )


@settings(max_examples=12)
@given(SEEDS, st.sampled_from(["mkl", "dtsvm", "amkl"]), st.sampled_from([1e-5, 1e-2]))
def test_g_falls_and_d_stays_on_the_simplex(seed, method, theta):
    model = make_estimator(method, theta=theta).fit(shifted_domains(seed), LABELS, TARGET)
    assert model.weights_.min() >= 0 and np.allclose(model.weights_.sum(1), 1)
    assert all((np.diff(objectives) < 0).all() for objectives in model.objectives_)


@settings(max_examples=8)
@given(SEEDS, st.sampled_from(["mkl", "dtsvm", "amkl"]), st.sampled_from([1e-5, 1e-3]))
def test_g_ends_at_the_minimum_that_scipy_finds(seed, method, theta):
    distances, members = shifted_domains(seed), np.arange(36)
    whole = kernel_stack(distances, base_gammas(distances[:, KNOWN, KNOWN]))
    s = np.where(TARGET, -1, 1) / 30
    h = np.array([s @ kernel @ s for kernel in whole]) * (method != "mkl")
    kernels = whole[:, KNOWN, KNOWN]
    prelearned = np.reshape([svc_outputs(k, members, 0) for k in kernels], (2, 20, 36)).mean(1)
    shared = prelearned.T @ prelearned / 20 * (method == "amkl")

    def g_over_theta(d):
        kernel, dual = np.tensordot(d, kernels, 1) + shared, np.zeros(36)
        svc = SVC(kernel="precomputed", tol=1e-8).fit(kernel, TRUTH[KNOWN] == 0)
        dual[svc.support_] = svc.dual_coef_[0]
        value = (h @ d) ** 2 / 2 / theta + np.abs(dual).sum() - dual @ kernel @ dual / 2
        return value, h * (h @ d) / theta - kernels @ dual @ dual / 2

    simplex = {"bounds": [(0, 1)] * 40, "constraints": LinearConstraint(np.ones(40), 1, 1)}
    best = minimize(g_over_theta, np.full(40, 1 / 40), jac=True, method="SLSQP", **simplex)
    model = make_estimator(method, theta=theta).fit(distances, LABELS, TARGET)
    assert g_over_theta(model.weights_[0])[0] == pytest.approx(best.fun, rel=0.005)
    assert model.objectives_[0][-1] == pytest.approx(theta * best.fun, rel=0.005)


def test_the_papers_weights_go_to_a_blind_feature_and_cross_validation_finds_the_useful_one():
    blind = np.random.default_rng(0).normal(size=(60, 30))
    distances = np.stack([cdist(blind, blind), shifted_domains()[0]])
    paper, ours = (make_estimator(m).fit(distances, LABELS, TARGET) for m in ("amkl", "amkl_cv"))
    assert paper.weights_[:, :20].sum(1).min() > 0.9
    assert np.allclose(ours.weights_[:, 20:].sum(1), 1)
    plain = AdaptiveMKL(theta=ours.theta_).fit(distances[1], LABELS, TARGET)
    assert np.allclose(ours.decision_function(distances), plain.decision_function(distances[1]))


def test_held_out_maps_equal_a_plain_loop_over_the_folds():
    distances, labels = shifted_domains()[1:] ** 0.2, TRUTH[KNOWN]
    folds = np.lexsort((labels, TARGET[KNOWN])).argsort() % 3
    values = np.zeros((36, 3))
    for fold in range(3):
        hidden = np.flatnonzero(folds == fold)
        shown = np.where(np.isin(np.arange(60), hidden), -1, LABELS)
        fitted = make_estimator("svm_t").fit(distances, shown, TARGET)
        values[hidden] = fitted.decision_function(distances[:, hidden])
    expected = [
        100 * average_precision_score(np.eye(3)[labels[rows]], values[rows])
        for rows in (slice(30, 36), slice(30))
    ]
    found = held_out_maps([make_estimator("svm_t")], Problem(distances, LABELS, TARGET))
    assert np.allclose(found, [expected])


def test_an_unknown_name_is_no_other_method():
    with pytest.raises(FarfieldError, match="got 'tca'; allowed: amkl"):
        make_estimator("tca")


def test_a_split_past_the_limit_is_refused_before_any_matrix():
    table = make_shot_split(manifest_of("ab", "xy", 5000), ("a", "b"), 3, 0)
    with pytest.raises(FarfieldError, match="limit is 6,000 labeled .* have 10,006 and 20,000"):
        fit_and_score([find_method("amkl", "fr")], Features(np.ones((20_000, 2))), Split(table), {})


def test_our_method_equals_a_plain_computation():
    distances = shifted_domains()[:1]
    same = TARGET[:, None] == TARGET
    centring = np.eye(60) - same / 30
    gaussian = np.exp(-base_gammas(distances[:, KNOWN, KNOWN]) * distances[0] ** 2)
    variance = (centring @ gaussian @ centring).diagonal().mean()
    kernel = gaussian / variance * np.where(same, 1, transductive.ACROSS_DOMAINS)
    system = kernel + np.diag(np.repeat(list(transductive.RIDGE.values()), [30, 6, 24]))
    labels = np.eye(3)[TRUTH[KNOWN]] - 1 / 3
    scores = kernel[36:, KNOWN] @ np.linalg.solve(system[KNOWN, KNOWN], labels)
    beliefs = transductive.balanced_beliefs(scores, 0.8)
    expected = kernel[36:] @ np.linalg.solve(system, np.r_[labels, beliefs - 1 / 3])
    model = transductive.TransductiveRidge(rounds=1).fit(distances, LABELS, TARGET)
    assert np.allclose(model.decision_function(distances[:, 36:]), expected)


def test_balance_pulls_soft_labels_from_their_own_class_sizes_toward_equal_ones():
    scores = np.eye(3)[np.repeat([0, 1, 2], [18, 9, 3])]
    free, damped, equal = (transductive.balanced_beliefs(scores, b) for b in (0, 0.8, 1))
    odds = np.exp(scores / (transductive.TEMPERATURE * scores.std()))
    assert np.allclose(free, odds / odds.sum(1, keepdims=True))
    assert np.allclose(equal.sum(0), 10, atol=0.05) and np.allclose(damped.sum(1), 1)
    assert free[:, 2].sum() + 1 < damped[:, 2].sum() < equal[:, 2].sum() - 0.5


@pytest.mark.parametrize("method", KERNEL_METHODS)
@pytest.mark.parametrize("spread", [0, 1], ids=["all zero", "not PSD"])
def test_degenerate_distances_give_finite_values(method, spread):
    upper = np.triu(np.random.default_rng(0).random((60, 60)) ** 3, 1) * spread
    distances = (upper + upper.T)[None]
    assert not spread or np.linalg.eigvalsh(kernels_of(distances)[3, 30:36, 30:36]).min() < 0
    estimator = make_estimator(method).fit(distances, LABELS, TARGET)
    assert np.isfinite(estimator.decision_function(distances)).all()


def test_bad_distances_are_refused():
    with pytest.raises(FarfieldError, match="finite values"):
        AdaptiveMKL().fit(np.full((60, 60), np.nan), LABELS, TARGET)
    with pytest.raises(FarfieldError, match="both domains"):
        AdaptiveMKL().fit(shifted_domains(), np.where(TARGET, -1, TRUTH), TARGET)
