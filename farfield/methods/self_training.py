import numpy as np

from farfield.core.linear import LinearProbe
from farfield.datasets.training_set import TrainingSet
from farfield.methods.bases.few_shot import FewShotMethod
from farfield.shallow.neighbours import at_most_each
from farfield.shallow.regression import fit_regression, one_hot
from farfield.shallow.shift import TARGET_WEIGHT, C
from farfield.shallow.structure import target_beliefs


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
