from farfield.core.linear import LinearProbe
from farfield.core.settings import Positive, Section, Share
from farfield.datasets.training_set import TrainingSet
from farfield.methods.bases.few_shot import FewShotMethod
from farfield.shallow.shift import domain_offset, pooled_regression


class Centring(FewShotMethod):
    """Pooled regression, with the source's mean moved onto the target's."""

    name = "centring"
    needs_target_labels = False

    class Settings(Section):
        own_shares: Share = 0  # how much of the difference may be put down to other class shares
        strength: Share = 1  # how much of the way the source is moved
        C: Positive = 30

    def fit(self, data: TrainingSet) -> LinearProbe:
        offset = self.settings.strength * domain_offset(data, self.settings.own_shares)
        return pooled_regression(data, data.features[~data.is_target] + offset, C=self.settings.C)
