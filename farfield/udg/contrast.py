"""The training steps of contrastive pretraining. They see images and domains, never a class."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from farfield.core.errors import FarfieldError
from farfield.core.seeding import random_stream
from farfield.core.settings import Conditions, Recipe
from farfield.networks import ranks
from farfield.networks.augment import BENT_DRAWS, DRAWS, bent_view, contrastive_view
from farfield.networks.devices import Feed, send
from farfield.networks.encoders import Encoder, projection_head, seeded
from farfield.networks.last_blocks import are_tokens, cropped_view, kept_view
from farfield.networks.training import Runtime, Task, Terms, follow
from farfield.udg.negatives import STALE, AdversarialBanks, KeyQueue


class Projected(nn.Module):
    """An encoder under a two-layer head, with float32 outputs of unit length."""

    def __init__(self, encoder: Encoder, hidden: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = projection_head(encoder.width, hidden)

    def forward(self, images: Tensor) -> Tensor:
        return F.normalize(self.head(self.encoder(images)))


class ContrastiveTask(Task):
    """Two views of each image of a batch, shared among BatchNorm groups and ranks."""

    def __init__(
        self, encoder: Encoder, feed: Feed, recipe: Recipe, tau: float, seed: int, runtime: Runtime
    ) -> None:
        super().__init__(seed, runtime)
        self.feed, self.recipe, self.tau = feed, recipe, tau
        self.on_tokens = are_tokens(feed.data)
        self.view: Callable[..., Tensor] = (
            kept_view if self.on_tokens else runtime.fused(contrastive_view)
        )
        self.conditions = Conditions()
        self.findings: dict[str, float] = {}  # figures of the whole run, for its log
        with seeded("projector", seed):
            self.network = Projected(encoder, recipe.pretrain.projector_width)
        self.groups = max(2, ranks.world_size())
        # An image that came twice in a batch would be its own negative.
        self.batch_size = min(recipe.pretrain.batch_size, len(feed)) // self.groups * self.groups
        if self.batch_size < 2 * self.groups:
            raise FarfieldError(f"pretraining needs batches of at least {2 * self.groups} images")

    def adopt(self, conditions: Conditions) -> None:
        """Take these views, and keep these features for the probe."""
        self.conditions = conditions
        if (conditions.bend or conditions.soften) and not self.on_tokens:
            view = partial(bent_view, bend=conditions.bend, soften=conditions.soften)
            self.view = self.runtime.fused(view)

    def draws(self, name: str, step: int, count: int, width: int | None = None) -> Tensor:
        bent = self.conditions.bend or self.conditions.soften
        return super().draws(name, step, count, width or (BENT_DRAWS if bent else DRAWS))

    def trained_encoder(self) -> Encoder:
        """The encoder, joined by what the conditions ask for: its projection head, and colour.

        The colour that edges leave out joins only now: in training it would be a shortcut.
        """
        trained, conditions = self.network.encoder, self.conditions
        architecture = trained.architecture
        hidden = self.recipe.pretrain.projector_width if conditions.keep_projector else 0
        colour = conditions.colour if architecture.edges else 0
        # An exported model that was trained further has them already.
        if architecture.projector or architecture.colour or not (hidden or colour):
            return trained
        encoder = Encoder(
            replace(architecture, colour=colour, projector=hidden), trained.backbone.cpu()
        )
        encoder.projector = self.network.head.cpu() if hidden else None
        return encoder

    def encode(
        self, network: nn.Module, batch: np.ndarray, draws: Tensor,
        view: Callable[..., Tensor] | None = None,
    ) -> Tensor:  # fmt: skip
        """This rank's share of the batch. Each group gets its own BatchNorm statistics."""
        share = ranks.my_share(len(batch))
        views = (view or self.view)(self.feed[batch[share]], draws[share], self.recipe.augment)
        return torch.cat([network(part) for part in views.chunk(self.groups // ranks.world_size())])


class MomentumContrast(ContrastiveTask):
    """Queries against the keys of a momentum copy. Set `negatives` before training."""

    negatives: KeyQueue | AdversarialBanks

    def __init__(
        self, encoder: Encoder, feed: Feed, recipe: Recipe, tau: float, seed: int, runtime: Runtime
    ) -> None:
        super().__init__(encoder, feed, recipe, tau, seed, runtime)
        self.key_network = copy.deepcopy(self.network).requires_grad_(False)

    @torch.no_grad()
    def keys(self, batch: np.ndarray, draws: Tensor) -> Tensor:
        """The whole batch's keys, from other groups than the queries'.

        In the same groups, BatchNorm's statistics would give the positive away.
        """
        order = np.arange(len(batch)).reshape(-1, self.groups).T.ravel()
        view = cropped_view if self.on_tokens else None  # A kept view could be the query's own.
        keys = ranks.gather(self.encode(self.key_network, batch[order], draws, view))
        return keys[send(order.argsort(), keys.device)]

    def first_keys(self, candidates: np.ndarray, count: int) -> Tensor:
        """Keys of `count` random images, with which a queue or a bank starts."""
        self.to(self.runtime.device)
        rng = random_stream(self.seed, "first keys", candidates[0])
        size = self.batch_size
        chosen = np.resize(rng.permutation(candidates), (-(-count // size), size))
        keys = [self.keys(batch, self.draws("first", n, size)) for n, batch in enumerate(chosen)]
        return torch.cat(keys)[:count]

    def forward(self, step: int) -> Terms:
        batch = self.positions("unlabeled", step, len(self.feed), self.batch_size)
        share = ranks.my_share(len(batch))
        queries = self.encode(self.network, batch, self.draws("query", step, len(batch)))
        keys = self.keys(batch, self.draws("key", step, len(batch)))[share]
        positions = send(batch[share], queries.device)
        self.latest = queries.detach(), keys, positions
        loss = self.negatives.loss(queries, keys, positions, self.tau)
        return {"loss": loss} | self.negatives.terms()

    def concern(self, logged: dict[str, float]) -> str:
        live = [share for term, share in logged.items() if term.startswith("live_bank")]
        # At first all keys lie together, and a few negatives are the nearest to every query.
        if not live or logged["step"] < self.recipe.pretrain.steps / 4 or np.mean(live) >= STALE:
            return ""
        return (
            f"the banks have gone stale. Only {np.mean(live):.1f}% of their negatives get a "
            "gradient, and a long run may then collapse: raise udg.bank.temperature"
        )

    def after_step(self) -> None:
        self.negatives.update(*self.latest)
        follow(self.key_network, self.network, self.recipe.pretrain.key_momentum)
