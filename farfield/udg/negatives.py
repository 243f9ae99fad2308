"""Sources of negatives, each with its loss: all that tells MoCo, AdCo and DARLING apart."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from farfield.core.settings import Bank
from farfield.networks import ranks
from farfield.udg.losses import bank_gradient, darling_loss, info_nce

STALE = 2.5  # percent of live negatives, below which runs on digits went on to collapse
_LEAST_PULL = 0.1  # of the bank's mean: a negative that moves less than this has been left behind


class KeyQueue(nn.Module):
    """MoCo: the latest keys, oldest first."""

    keys: Tensor

    def __init__(self, keys: Tensor) -> None:
        super().__init__()
        self.register_buffer("keys", keys.clone())

    def loss(self, queries: Tensor, keys: Tensor, positions: Tensor, tau: float) -> Tensor:
        return info_nce(queries, keys, self.keys, tau)

    def update(self, queries: Tensor, keys: Tensor, positions: Tensor) -> None:
        self.keys = torch.cat([self.keys, ranks.gather(keys)])[-len(self.keys) :]

    def terms(self) -> dict[str, Tensor]:
        """A queue renews every key, so it has nothing to log."""
        return {}


class AdversarialBanks(nn.Module):
    """DARLING: a learned bank for each domain. With one domain this is AdCo."""

    banks: Tensor
    velocity: Tensor
    domains: Tensor
    log_weights: Tensor

    def __init__(self, banks: Tensor, domains: Tensor, log_weights: Tensor, settings: Bank) -> None:
        """`domains` (images,) and `log_weights` (images, domains) cover the unlabeled set."""
        super().__init__()
        self.settings = settings
        self.register_buffer("banks", banks.clone())
        self.register_buffer("velocity", torch.zeros_like(banks))
        self.register_buffer("domains", domains, persistent=False)
        self.register_buffer("log_weights", log_weights, persistent=False)

    def loss(self, queries: Tensor, keys: Tensor, positions: Tensor, tau: float) -> Tensor:
        return darling_loss(queries, keys, self.banks, self.log_weights[positions], tau)

    def update(self, queries: Tensor, keys: Tensor, positions: Tensor) -> None:
        """One step of gradient ascent along the sphere."""
        banks, settings = self.banks, self.settings
        gradient = bank_gradient(
            queries, keys, banks, self.domains[positions], settings.temperature
        )
        gradient = ranks.average(gradient)
        gradient.addcmul_((gradient * banks).sum(2, keepdim=True), banks, value=-1)
        self.velocity.mul_(settings.momentum).add_(gradient)
        self.banks = F.normalize(banks.add(self.velocity, alpha=settings.learning_rate), dim=2)

    def terms(self) -> dict[str, Tensor]:
        """The percentage of each bank's negatives that got a gradient in the last few steps."""
        speeds = self.velocity.norm(dim=2)
        moving = (speeds >= _LEAST_PULL * speeds.mean(1, keepdim=True)).float().mean(1)
        return {f"live_bank_{domain}": 100 * share for domain, share in enumerate(moving)}
