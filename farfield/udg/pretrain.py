"""The bases of the methods for a domain never seen."""

import copy
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from farfield.core.methods import Method
from farfield.core.settings import Conditions, Recipe
from farfield.networks.checkpoints import History
from farfield.networks.devices import Feed
from farfield.networks.encoders import Encoder, on_edges
from farfield.networks.training import Runtime, naming_batch_size, train
from farfield.udg.contrast import ContrastiveTask
from farfield.udg.evaluation import Rival


@dataclass(frozen=True)
class Unlabeled:
    images: np.ndarray
    rows: np.ndarray
    domains: np.ndarray  # numbered from 0, one for each of the rows
    tokens: np.ndarray | None = None  # of the images, if only the encoder's last blocks train


@dataclass(frozen=True)
class Pretraining:
    """All that one pretraining run may see, and how it runs."""

    data: Unlabeled
    recipe: Recipe
    tau: float
    seed: int
    runtime: Runtime
    name: str = "pretraining"

    def feed(self) -> Feed:
        inputs = self.data.images if self.data.tokens is None else self.data.tokens
        return Feed(inputs, self.data.rows, self.runtime.device)


class UdgMethod(Method):
    """Gives an encoder, which the protocol then scores with a fraction of the labels."""

    pretraining = True
    pretrains: ClassVar[bool] = False
    probed: ClassVar[bool] = True  # False: scored only by training the whole network
    conditions: Conditions | None = Conditions()

    def runs_on(self, pretrained: bool, frozen: bool) -> bool:
        """Whether the method makes sense on such a backbone."""
        return not frozen

    def encoder(self, start: Encoder) -> Encoder:
        """The encoder to score, given the recipe's, or the one that `pretrain` made of it."""
        view = self.conditions
        return on_edges(start, view.colour) if view and view.edges and not self.pretrains else start

    def frozen_probe(self, data: Unlabeled, seed: int) -> Rival | None:
        """A probe that uses the unlabeled set too, whose `images` are then frozen features."""
        return None


class PretrainingMethod(UdgMethod):
    """A subclass gives its training step in `make_task`."""

    pretrains = True

    def make_task(self, encoder: Encoder, run: Pretraining) -> ContrastiveTask:
        raise NotImplementedError

    def equivalent(self) -> "PretrainingMethod":
        """The plainest method that trains just as this one does."""
        return self

    def task_under_conditions(self, encoder: Encoder, run: Pretraining) -> ContrastiveTask:
        conditions = self.conditions or Conditions()
        task = self.make_task(on_edges(encoder) if conditions.edges else encoder, run)
        if conditions != Conditions():
            task.adopt(conditions)
        return task

    def pretrain(self, start: Encoder, run: Pretraining) -> tuple[Encoder, History]:
        """A trained copy of `start`, and the log of its loss."""
        with naming_batch_size(run.recipe.pretrain):
            task = self.task_under_conditions(copy.deepcopy(start), run)
        history = train(task, run.recipe.pretrain, run.name)
        return task.trained_encoder(), [point | task.findings for point in history]
