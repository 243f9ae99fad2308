"""Choosing the images and the patches that stand for all that is good."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from farfield.core.errors import FarfieldError
from farfield.core.files import fingerprint, user_cache
from farfield.core.parallel import progress
from farfield.datasets.inputs import Inputs
from farfield.datasets.preprocessor import Preprocessor
from farfield.datasets.training_set import Views
from farfield.features.featurizer import MAIN
from farfield.features.odd_patches import DISTANCES, POINTS, USUAL, OddPatches
from farfield.features.tokens import Tokenizer
from farfield.methods.inspection.detector import peak
from farfield.networks.encoders import Encoder
from farfield.networks.patch_bank import SURE, PatchBank, PatchSpace
from farfield.shallow.outliers import plain_outliers
from farfield.trust.copies import copy_groups, joined_groups

CORE = 16  # images that give all their patches. All the others together give at most as many.
_MOST_OF_ANOTHER = 1 / 8  # of its patches
_PROBED = 48  # images of the target
_FOREIGN = 1.3  # times the good images' usual distance


@dataclass
class Banking:
    """Makes the featurizer. The rows of `inputs` are the target's, and then the source's."""

    encoder: Encoder
    inputs: Inputs
    is_target: np.ndarray
    device: torch.device
    seed: int
    sure: list[int] = field(default_factory=list)  # the rows of the bank's labeled images
    guessed: list[int] = field(default_factory=list)  # and of its likely good ones
    is_foreign: bool = False  # whether the source's good images are of another domain

    def featurizer(self, is_good: np.ndarray, is_defect: np.ndarray) -> OddPatches:
        """The labels of the target count only where the source's good images are not enough."""
        of_source, labeled = (
            self._shuffled(is_good & d) for d in (~self.is_target, self.is_target)
        )
        good = of_source if len(of_source) >= CORE else labeled + of_source
        self.tokenizer = Tokenizer.fit(
            self.encoder, self._preprocessor, self._pictures(good[:CORE])
        )
        featurizer = self._with_bank(good)
        good, own = self._views(featurizer, self.sure)
        if (is_suspect := plain_outliers(_scores(own))).any():
            featurizer = self._with_bank(good := np.array(good)[~is_suspect].tolist())
        probed, views = self._views(featurizer, self._shuffled(self.is_target)[:_PROBED])
        # With too few in the source, the target's own good images are the bank already.
        is_own = len(labeled) >= CORE > len(of_source) or not of_source
        self.is_foreign = not is_own and _is_foreign(own[USUAL], views[USUAL])
        if not self.is_foreign:
            return featurizer
        # Most of the target is likely good, so what is usual there shows which images are.
        sure = list(dict.fromkeys([*labeled, *good]))[: 4 * CORE]
        unknown = [row for row in probed if not is_good[row] and not is_defect[row]]
        unknown, views = self._views(self._with_bank(sure, unknown[:CORE]), unknown)
        lowest = np.argsort(_scores(views))[: min(CORE, (len(unknown) + 1) // 2)]
        return self._with_bank(sure, [unknown[place] for place in lowest])

    def is_outdated(self, is_good: np.ndarray, is_defect: np.ndarray) -> bool:
        """Whether these labels contradict the bank."""
        return bool(is_defect[self.guessed].any() or not is_good[self.sure].all())

    @cached_property
    def _preprocessor(self) -> Preprocessor:
        domains = (np.flatnonzero(d).tolist() for d in (self.is_target, ~self.is_target))
        return Preprocessor.fit(list(map(self._pictures, domains)), self.seed)

    def _shuffled(self, chosen: np.ndarray) -> list[int]:
        """In an order by content, so that a few more files change its front little."""
        rows = np.flatnonzero(chosen).tolist()
        return sorted(rows, key=lambda row: fingerprint(self.seed, self.inputs.keys[row]))

    def _pictures(self, rows: Sequence[int]) -> list:
        return [self.inputs.items[row] for row in rows]

    def _views(self, featurizer: OddPatches, rows: list[int]) -> tuple[list[int], Views]:
        """The readable rows, and their views."""
        views, causes = featurizer.views(self._pictures(rows), self.device)
        return [row for place, row in enumerate(rows) if place not in causes], views

    def _with_bank(self, good: list[int], likely: Sequence[int] = ()) -> OddPatches:
        """The first good images are the core. Each other gives the patches that the core lacks."""
        causes: dict[int, str] = {}
        waiting, core = iter(good), dict[int, Tensor]()
        while len(core) < CORE and (row := next(waiting, None)) is not None:
            core |= self._tokens([row], causes)
        if len(core) < 2:
            unreadable = f" {self.inputs.name_unreadable(causes)}" if causes else ""
            raise FarfieldError(f"normal: two or more good images are needed.{unreadable}")
        guessed = self._tokens(likely, causes)
        space = PatchSpace.fit([*core.values(), *guessed.values()])
        points = {
            row: space.points(t[None])[0].half().numpy() for row, t in (core | guessed).items()
        }
        signatures = {row: _signature(tokens) for row, tokens in (core | guessed).items()}

        def bank(rows: list[int], groups: np.ndarray) -> PatchBank:
            parts = np.array([1 + n % 2 if r in guessed else SURE for n, r in enumerate(rows)])
            own = np.stack([signatures[row] for row in rows])
            return PatchBank.of([points[row] for row in rows], own, groups, parts)

        of_core = OddPatches(self.tokenizer, space, bank(list(core), np.arange(len(core))))
        others = list(waiting)
        for row in progress(others, "good images"):
            for tokens in self._tokens([row], causes).values():
                count = min(
                    round(_MOST_OF_ANOTHER * len(tokens)), CORE * len(tokens) // len(others)
                )
                views = of_core.of_tokens(tokens[None], max(1, count))
                points[row], signatures[row] = views[POINTS][0].numpy(), views[MAIN][0].numpy()
        rows = list(points)
        self.sure, self.guessed = [row for row in rows if row not in guessed], list(guessed)
        places = np.arange(len(rows))
        copies = copy_groups({MAIN: np.stack(list(signatures.values()))}, places)
        named = np.array(self.inputs.groups or [""] * len(self.inputs))[rows]
        return OddPatches(self.tokenizer, space, bank(rows, joined_groups(places, copies, named)))

    def _tokens(self, rows: Sequence[int], causes: dict[int, str]) -> dict[int, Tensor]:
        found = {}
        for row, picture in zip(rows, self._pictures(rows), strict=True):
            try:
                pixels = self.tokenizer.pixels(picture)
            except FarfieldError as error:
                causes[row] = str(error)
            else:
                found[row] = self.tokenizer.tokens(pixels, self.device, user_cache())
        return found


def _signature(tokens: Tensor) -> np.ndarray:
    return tokens.float().mean(0).flatten().numpy()


def _scores(views: Views) -> np.ndarray:
    return peak(torch.tensor(views[DISTANCES]).sum(2)).numpy()


def _is_foreign(good: np.ndarray, target: np.ndarray) -> bool:
    """Whether three in four of the target's images differ from the good ones all over.

    A defect changes few patches, or only the deeper layers, so defects alone don't look like this.
    """
    if len(target) < 8:
        return False
    limit = np.maximum(_FOREIGN * np.median(good, 0), np.quantile(good, 0.75, 0)) + 1e-6
    return bool((np.quantile(target, 0.25, 0) > limit).all())
