from torch import Tensor

from farfield.clda.losses import entropy, reverse_gradient
from farfield.core.settings import EntropyLoss
from farfield.methods.bases.network import NetworkMethod
from farfield.methods.ent import EntropyMinimisation


class MinimaxEntropy(EntropyMinimisation):
    """`mme`: the head raises the entropy and the encoder lowers it (Saito et al., ICCV 2019)."""

    def unlabeled_term(self, features: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.classifier.head(reverse_gradient(features))
        return -entropy(logits), logits


class Mme(NetworkMethod):
    """Minimax entropy: the head raises the target's entropy, and the encoder lowers it."""

    name = "mme"
    task = MinimaxEntropy
    Settings, settings_at = EntropyLoss, "clda"
