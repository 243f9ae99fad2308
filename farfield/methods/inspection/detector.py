"""The head that scores a sample by its most suspect patches. `predict` and ONNX both run it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from farfield.core.storage import Arrays, under_prefix, with_prefix
from farfield.datasets.training_set import Representation, Views
from farfield.features.featurizer import MAIN
from farfield.features.odd_patches import DISTANCES, POINTS
from farfield.networks.patch_bank import FAR, PatchBank

FLAW = 3  # patches that stand for a defect
_PEAK = 10  # patches that make a sample's score
_SHARPNESS = 4  # turns a resemblance to a kind into its logit
_NO_KIND = -20.0
_AT_ONCE = 64


class Patches(NamedTuple):
    points: Tensor  # (n, patches, depths, axes + 1)
    distances: Tensor  # (n, patches, depths), to the nearest good patch
    signatures: Tensor

    @classmethod
    def of(cls, views: Mapping[str, Tensor], bank: PatchBank | None = None) -> "Patches":
        """`bank` has further good patches. A sample that has no patches is a single one."""
        signatures = views[MAIN].float()
        if POINTS in views:
            points, distances = views[POINTS].float(), views[DISTANCES]
        else:
            points = F.pad(F.normalize(signatures), (0, 1))[:, None, None]
            distances = torch.full_like(points[..., 0], FAR)
        if bank:
            distances = torch.minimum(distances, bank.distances(points, signatures))
        return cls(points, distances, signatures)

    @classmethod
    def at(cls, views: Views, rows: np.ndarray, bank: PatchBank | None = None) -> "Patches":
        blocks = np.array_split(rows, len(rows) // _AT_ONCE + 1)
        parts = (cls.of(_tensors(views, block), bank) for block in blocks)
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    @property
    def novelty(self) -> Tensor:
        """(n, patches)."""
        return self.distances.sum(2)

    @property
    def features(self) -> Tensor:
        """(n, patches, width). The last are the terms of `novelty`."""
        return torch.cat([self.points[..., :-1].flatten(2), self.distances], 2)

    def resemblance(self, flaws: Tensor) -> Tensor:
        """(n, patches, flaws): the log of how many times nearer a flaw is than any good patch."""
        lengths = 0.5 * self.points.square().sum((2, 3))[..., None] + 0.5 * flaws.square().sum(
            (1, 2)
        )
        apart = lengths - self.points[..., :-1].flatten(2) @ flaws[..., :-1].flatten(1).T
        return ((self.distances.sum(2, True) + 1e-6) / (apart.clamp_min(0) + 1e-6)).log()


def peak(values: Tensor) -> Tensor:
    """A mean of each sample's highest patches. The k-th counts 1 / k, so one alone can decide."""
    weights = 1 / torch.arange(1, min(_PEAK, values.shape[1]) + 1)
    return values.topk(len(weights)).values @ (weights / weights.sum())


@dataclass(frozen=True)
class Detector:
    """A patch's score is linear in its features, and a sample is a defect if its peak is above 0.

    Its logits are those that the task `Inspection` reads.
    """

    slopes: np.ndarray
    offset: np.ndarray
    flaws: np.ndarray  # the points of the labeled defects' most suspect patches
    kinds: np.ndarray  # (labeled classes, flaws): whether the flaw is of that class
    unnamed: np.ndarray  # the resemblance to a kind below which a defect is `anomalous`
    bank: PatchBank | None  # good patches that the featurizer's bank lacks

    def scores(self, samples: Representation, rows: np.ndarray) -> np.ndarray:
        blocks = np.array_split(rows, len(rows) // _AT_ONCE + 1)
        return torch.cat([self.logits(_tensors(samples.views, b)) for b in blocks]).numpy()

    def logits(self, views: Mapping[str, Tensor]) -> Tensor:
        patches = Patches.of(views, self.bank)
        values = self._of_patches(patches)
        places = values.topk(min(FLAW, values.shape[1])).indices
        # Far from the threshold the odds grow slowly, so that scores in a table still rank.
        margin = peak(values)[:, None]
        odds = -2 * margin.sign() * (1 + margin.abs()).log()
        places = places[..., None].expand(-1, -1, len(self.kinds) + 1)
        return torch.cat([odds, _SHARPNESS * self._by_kind(patches).gather(1, places).mean(1)], 1)

    def evidence(self, views: Views, number: int) -> np.ndarray:
        """What each patch of one sample says for a class."""
        patches = Patches.at(views, np.arange(1), self.bank)
        values = self._of_patches(patches)[0]
        if number == 0:
            return -values.numpy()
        by_kind = _SHARPNESS * self._by_kind(patches)[0]
        strongest = by_kind[values.topk(min(FLAW, len(values))).indices].mean(0).argmax()
        if number - 1 in (int(strongest), len(self.kinds)):
            return values.numpy()
        # For any other kind than the strongest flaw's, a patch counts as far as it resembles it.
        share = by_kind.softmax(1)[:, number - 1]
        return (values.median() + (values - values.median()) * share).numpy()

    def _of_patches(self, patches: Patches) -> Tensor:
        return patches.features @ torch.tensor(self.slopes) + torch.tensor(self.offset)

    def _by_kind(self, patches: Patches) -> Tensor:
        """(n, patches, labeled classes + 1): the resemblance to each, and last to `anomalous`."""
        nothing = torch.zeros_like(patches.distances[..., :1])
        alike = patches.resemblance(torch.tensor(self.flaws))
        columns = [
            alike[..., np.flatnonzero(own).tolist()].amax(2, True)
            if own.any()
            else nothing + _NO_KIND
            for own in self.kinds
        ]
        return torch.cat([*columns, nothing + torch.tensor(self.unnamed)], 2)

    def pack(self) -> Arrays:
        own = {name: value for name, value in vars(self).items() if name != "bank"}
        return own | (with_prefix("bank", asdict(self.bank)) if self.bank else {})

    @classmethod
    def unpack(cls, arrays: Arrays) -> "Detector":
        own = {each.name: arrays[each.name] for each in fields(cls) if each.name != "bank"}
        bank = under_prefix("bank", arrays)
        return cls(**own, bank=PatchBank(**bank) if bank else None)


def _tensors(views: Views, rows: np.ndarray) -> dict[str, Tensor]:
    used = (MAIN, POINTS, DISTANCES)
    return {name: torch.from_numpy(views[name][rows]) for name in used if name in views}
