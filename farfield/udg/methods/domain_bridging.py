"""Our method for a domain never seen, also named `farfield`.

It pretrains with DARLING's loss on an edge view: BrAD (Harary et al., CVPR 2022) showed that edges
bridge domains. Its other loss is SimCLR's (Chen et al., ICML 2020) within each domain, where
`neighbours` is NNCLR's idea (Dwibedi et al., ICCV 2021). On a frozen backbone it spreads labels.
"""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from farfield.core.settings import Conditions, Recipe, UdgIdeas
from farfield.networks import ranks
from farfield.networks.augment import BENT_DRAWS, bent_view
from farfield.networks.devices import Feed, send
from farfield.networks.encoders import PROJECTED, Encoder, on_edges
from farfield.networks.last_blocks import any_view
from farfield.networks.training import Runtime, Terms
from farfield.udg.contrast import ContrastiveTask
from farfield.udg.evaluation import Rival
from farfield.udg.losses import foreign_neighbours, same_domain_loss
from farfield.udg.methods.darling import Darling
from farfield.udg.pretrain import Pretraining, PretrainingMethod, Unlabeled
from farfield.udg.spreading import Spreading

REMEMBERED = 2048
WARM_UP = 0.2  # the share of the steps before neighbours mean anything


class DomainBridging(ContrastiveTask):
    """Each view must pick out its image's other view and, with `neighbours`, that view's nearest
    neighbour in another domain. Both views carry a gradient, and no momentum copy is needed.
    """

    memory: Tensor
    memory_domains: Tensor

    def __init__(
        self,
        encoder: Encoder,
        feed: Feed,
        domains: np.ndarray,
        recipe: Recipe,
        tau: float,
        ideas: UdgIdeas,
        seed: int,
        runtime: Runtime,
    ) -> None:
        encoder = on_edges(encoder) if ideas.edges else encoder
        super().__init__(encoder, feed, recipe, tau, seed, runtime)
        self.domains, self.ideas, self.conditions = domains, ideas, ideas
        view = partial(bent_view, bend=ideas.bend, soften=ideas.soften)
        self.view = any_view if self.on_tokens else runtime.fused(view)
        size = min(REMEMBERED, len(feed))
        self.register_buffer("memory", torch.zeros(size, PROJECTED))
        self.register_buffer("memory_domains", torch.full((size,), -1))

    def both_views(self, batch: np.ndarray, step: int) -> tuple[Tensor, Tensor]:
        """A BatchNorm group holds both views of its images, so its statistics favour neither."""
        share, groups = ranks.my_share(len(batch)), self.groups // ranks.world_size()
        images = self.feed[batch[share]].repeat_interleave(2, dim=0)
        draws = self.draws("views", step, 2 * len(batch), BENT_DRAWS)
        views = self.view(images, draws[2 * share.start : 2 * share.stop], self.recipe.augment)
        outputs = ranks.gather(torch.cat([self.network(part) for part in views.chunk(groups)]))
        return outputs[0::2], outputs[1::2]

    def forward(self, step: int) -> Terms:
        batch = self.positions("unlabeled", step, len(self.feed), self.batch_size)
        first, second = self.both_views(batch, step)
        domains = send(self.domains[batch], first.device)
        self.latest = second.detach(), domains
        loss = same_domain_loss(first, second, domains, self.tau)
        if not self.ideas.neighbours or step < WARM_UP * self.recipe.pretrain.steps:
            return {"loss": loss}
        bridges = [
            same_domain_loss(
                view,
                foreign_neighbours(other, domains, self.memory, self.memory_domains),
                domains,
                self.tau,
            )
            for view, other in ((first, second), (second, first))
        ]
        weight = self.ideas.neighbours
        return {"loss": (loss + weight * (bridges[0] + bridges[1]) / 2) / (1 + weight)}

    def after_step(self) -> None:
        outputs, domains = self.latest
        self.memory = torch.cat([self.memory, outputs])[-len(self.memory) :]
        self.memory_domains = torch.cat([self.memory_domains, domains])[-len(self.memory) :]


class DomainBridgingMethod(PretrainingMethod):
    """Ours: DARLING on edges (after BrAD) with bent views; if frozen, label spreading."""

    name = "domain_bridging"
    Settings, settings_at = UdgIdeas, "udg.farfield"
    preference = 4

    def runs_on(self, pretrained: bool, frozen: bool) -> bool:
        return True

    def frozen_probe(self, data: Unlabeled, seed: int) -> Rival:
        return Spreading(data.images, data.rows, data.domains, seed)

    def equivalent(self) -> PretrainingMethod:
        ideas = self.settings
        if ideas.loss == "simclr" or ideas.neighbours:
            return self
        darling = Darling(**dict(ideas.bank))
        darling.conditions = Conditions(**ideas.model_dump(include=set(Conditions.model_fields)))
        return darling

    def make_task(self, encoder: Encoder, run: Pretraining) -> ContrastiveTask:
        if (other := self.equivalent()) is not self:
            return other.task_under_conditions(encoder, run)
        return DomainBridging(
            encoder, run.feed(), run.data.domains, run.recipe, run.tau, self.settings, run.seed,
            run.runtime,
        )  # fmt: skip
