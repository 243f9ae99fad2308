import numpy as np

from farfield.core.linear import LinearProbe
from farfield.datasets.training_set import UNLABELED, TrainingSet
from farfield.features.featurizer import MAIN
from farfield.methods.bases.few_shot import FewShotMethod
from farfield.shallow.neighbours import at_most_each
from farfield.shallow.regression import fit_regression, one_hot
from farfield.shallow.shift import TARGET_WEIGHT, C
from farfield.shallow.structure import target_beliefs
from farfield.shallow.views import ViewProbe

_FEWEST_MEMBERS = 20  # Fewer show no clusters.
_MOST_OF_A_CLASS = 300  # of the source: this bounds the time


class SelfTraining(FewShotMethod):
    """Ours, after SHOT and label spreading: regression on labels that the target corrected."""

    name = "self_training"
    needs_target_labels = False

    def fit(self, data: TrainingSet) -> LinearProbe:
        beliefs, classes = target_beliefs(data), len(data.classes)
        labels, targets = data.labels[beliefs.members], beliefs.probabilities**4
        targets /= targets.sum(1, keepdims=True)
        targets[labels >= 0] = TARGET_WEIGHT * one_hot(labels[labels >= 0], classes)
        # A little of the source keeps the classes that this target lacks.
        source = np.flatnonzero(~data.is_target)
        source = source[at_most_each(data.labels[source], 20, data.seed)]
        inputs = np.r_[data.features[beliefs.members], data.features[source] + beliefs.offset]
        return fit_regression(
            inputs, np.r_[targets, 0.1 * one_hot(data.labels[source], classes)], 2 * C
        )


def self_trained_probe(data: TrainingSet, members: np.ndarray) -> ViewProbe | None:
    """What self-training makes of the source and these target samples, without their labels.

    A class that the source lacks scores 0, which is the mean of the others.
    """
    source = np.flatnonzero(~data.is_target)
    if len(known := np.unique(data.labels[source])) < 2 or len(members) < _FEWEST_MEMBERS:
        return None
    source = source[at_most_each(data.labels[source], _MOST_OF_A_CLASS, data.seed)]
    labels = np.r_[np.searchsorted(known, data.labels[source]), np.full(len(members), UNLABELED)]
    plain = TrainingSet(
        data.samples, [data.classes[number] for number in known],
        data.rows[np.r_[source, members]], labels, labels == UNLABELED, seed=data.seed,
    )  # fmt: skip
    probe, placing = SelfTraining().fit(plain), one_hot(known, len(data.classes))
    placing = placing - placing.mean(0)
    return ViewProbe({MAIN: probe.weight.T @ placing}, probe.bias @ placing)
