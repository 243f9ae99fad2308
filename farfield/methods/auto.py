import numpy as np

from farfield.core.linear import unit_length
from farfield.core.methods import find_method
from farfield.datasets.training_set import UNLABELED, Head, TrainingSet
from farfield.methods.bases.few_shot import FewShotMethod, fit_head
from farfield.methods.centring import Centring
from farfield.methods.pooled import Pooled
from farfield.methods.self_training import SelfTraining
from farfield.methods.source_only import SourceOnly
from farfield.shallow.regression import one_hot
from farfield.shallow.shift import is_narrow

FEWEST_FOR_A_MEAN = 20
FEWEST_FOR_CLUSTERS = 50  # and three for each class
LEAST_CLUSTERING = 0.65


class Auto(FewShotMethod):
    """What `farfield adapt` picks from the labels, the target's size and the source's clusters."""

    name = "auto"
    needs_target_labels = False
    preference = 3

    def fit(self, data: TrainingSet) -> Head:
        return fit_head(choose(data)[0], data)


def choose(data: TrainingSet) -> tuple[FewShotMethod, str]:
    """The method, and the reason for it in plain words."""
    size, labels = data.is_target.sum(), (data.labels[data.is_target] != UNLABELED).sum()
    plain = Pooled() if labels else SourceOnly()
    if size < FEWEST_FOR_A_MEAN:
        return plain, f"a target of {size} is too small to show how it differs from the source"
    if labels == size:
        return plain, "every target sample has a label"
    if (
        data.samples.has_motion_words
        and np.bincount(data.labels[data.is_target] + 1, minlength=len(data.classes) + 1)[1:].min()
        >= 2
    ):
        return find_method("clda", "kernel_farfield"), "these are clips, with labels of each class"
    clustering = class_clustering(data)
    measured = f"(clustering {clustering:.2f}, where {LEAST_CLUSTERING} is needed)"
    if clustering < LEAST_CLUSTERING:
        reason = f"the source's classes overlap {measured}, so self-training would spread errors"
        # Labels show the target's class shares, and so how much of the offset is a real shift.
        enough = labels >= 2 * len(data.classes)
        return Centring(strength=0.5, C=10) if enough else Centring(own_shares=0.75), reason
    if is_narrow(data):
        return Centring(own_shares=1), "the target seems to hold only a few of the classes"
    if size < max(FEWEST_FOR_CLUSTERS, 3 * len(data.classes)):
        reason = f"a target of {size} is too small to form clusters of {len(data.classes)} classes"
        return Centring(own_shares=0.75), reason
    return SelfTraining(), f"the source's classes form clusters {measured}"


def class_clustering(data: TrainingSet) -> float:
    """How often a source sample is nearest to its own class's mean: 0 by chance, 1 always.

    Each class counts the same, and a sample is left out of its own mean.
    """
    labels, points = data.labels[~data.is_target], data.features[~data.is_target]
    points = unit_length(points - points.mean(0))
    members = one_hot(labels, len(data.classes))
    sums, counts = members.T @ points, members.sum(0)
    if (counts > 1).sum() < 2:
        return 0.0
    products, lengths, own = (
        points @ sums.T,
        np.linalg.norm(sums, axis=1),
        (np.arange(len(labels)), labels),
    )
    cosines = np.where(counts > 0, products / lengths.clip(1e-9), -np.inf)
    rest = np.sqrt((lengths[labels] ** 2 - 2 * products[own] + 1).clip(1e-9))
    cosines[own] = (products[own] - 1) / rest
    recalls = (members.T @ (cosines.argmax(1) == labels))[counts > 1] / counts[counts > 1]
    chance = 1 / (counts > 0).sum()
    return float((recalls.mean() - chance) / (1 - chance))
