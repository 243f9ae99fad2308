from farfield.core.linear import LinearProbe
from farfield.datasets.training_set import TrainingSet
from farfield.methods.bases.few_shot import FewShotMethod
from farfield.shallow.regression import fit_regression, one_hot
from farfield.shallow.shift import C


class SourceOnly(FewShotMethod):
    """Logistic regression on the source alone."""

    name = "source_only"
    needs_target_labels = False

    def fit(self, data: TrainingSet) -> LinearProbe:
        source = ~data.is_target
        return fit_regression(
            data.features[source], one_hot(data.labels[source], len(data.classes)), C
        )
