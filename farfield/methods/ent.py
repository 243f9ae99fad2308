import torch
import torch.nn.functional as F
from torch import Tensor

from farfield.clda.losses import entropy
from farfield.clda.tasks import SourcePlusTarget
from farfield.core.settings import EntropyLoss
from farfield.methods.bases.network import NetworkMethod
from farfield.networks.training import Terms


class EntropyMinimisation(SourcePlusTarget):
    """`ent` (Grandvalet and Bengio, NeurIPS 2004)."""

    def unlabeled_term(self, features: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.classifier.head(features)
        return entropy(logits), logits

    def forward(self, step: int) -> Terms:
        views, labels = self.labeled_batch(step)
        features = self.classifier.features(torch.cat([views, self.unlabeled_view("weak", step)]))
        supervised = F.cross_entropy(self.classifier.head(features[: len(labels)]), labels)
        term, logits = self.unlabeled_term(features[len(labels) :])
        loss = supervised + self.settings.entropy_weight * term
        return {"loss": loss, "supervised": supervised, "classes_covered": self.covered(logits)}


class Ent(NetworkMethod):
    """Entropy minimisation: predictions on the unlabeled target are made more certain."""

    name = "ent"
    task = EntropyMinimisation
    Settings, settings_at = EntropyLoss, "clda"
