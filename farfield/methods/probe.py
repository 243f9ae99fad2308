from farfield.core.linear import LinearProbe
from farfield.datasets.training_set import TrainingSet
from farfield.methods.bases.few_shot import FewShotMethod
from farfield.shallow.probe import fit_probe


class Probe(FewShotMethod):
    """Logistic regression on all labels, with its penalty chosen on the validation images."""

    name = "probe"

    def fit(self, data: TrainingSet) -> LinearProbe:
        known = data.labeled_rows(in_target=False).join(data.labeled_rows(in_target=True))
        return fit_probe(data.samples.features, known, data.validation)
