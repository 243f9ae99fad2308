from farfield.core.linear import LinearProbe
from farfield.datasets.training_set import TrainingSet
from farfield.methods.bases.few_shot import FewShotMethod
from farfield.shallow.shift import pooled_regression


class Pooled(FewShotMethod):
    """Logistic regression on all labels, of which the target's weigh ten times as much."""

    name = "pooled"
    needs_target_labels = False

    def fit(self, data: TrainingSet) -> LinearProbe:
        return pooled_regression(data, data.features[~data.is_target])
