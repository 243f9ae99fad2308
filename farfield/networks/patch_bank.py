"""A bank of good images' patches, and each new patch's distance to the nearest of them.

This follows PatchCore (Roth et al., CVPR 2022), with a search of its own at each depth. A patch is
a point of shape (depths, axes + 1): its coordinates, and last the length of what they leave out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
import torch
from torch import Tensor

AXES = 96
FAR = 1e3  # the distance to a bank that has nothing to offer
SURE = 0  # the part of a bank that is known to be good. Parts 1 and 2 are only likely to be.
_BLOCK = 512  # patches of the bank at once, so that their products stay in the processor's cache
_MOST_FOR_AXES = 10_000


@dataclass(frozen=True)
class PatchSpace:
    """The principal axes of good patches, at each depth."""

    centre: np.ndarray  # (depths, width)
    axes: np.ndarray  # (depths, width, axes)

    @classmethod
    def fit(cls, images: Sequence[Tensor]) -> "PatchSpace":
        """Each image's tokens are (patches, depths, width)."""
        step = sum(map(len, images)) // _MOST_FOR_AXES + 1
        tokens = torch.cat([each[::step] for each in images]).float().transpose(0, 1)
        centred = tokens - (centre := tokens.mean(1, keepdim=True))
        axes = torch.linalg.eigh((centred.mT @ centred).double())[1][:, :, -AXES:]
        return cls(centre[:, 0].numpy(), axes.float().contiguous().numpy())

    def points(self, tokens: Tensor) -> Tensor:
        """From (n, patches, depths, width)."""
        centred = (tokens.float() - torch.tensor(self.centre)).transpose(1, 2)
        inside = centred @ torch.tensor(self.axes)
        outside = centred.square().sum(3, True) - inside.square().sum(3, True)
        return torch.cat([inside, outside.clamp_min(0).sqrt()], 3).transpose(1, 2)


@dataclass(frozen=True)
class PatchBank:
    """It knows its own images by their signatures, and never compares one with its own group.

    A patch counts as near to the likely good images only if it is near to both parts of them. So
    one defect that slipped in hides no other.
    """

    points: np.ndarray  # (patches, depths, axes + 1)
    owners: np.ndarray  # each patch's image
    signatures: np.ndarray  # (images, width)
    radii: np.ndarray  # A signature this near to an image's is that image's.
    groups: np.ndarray  # for each image
    parts: np.ndarray  # for each image

    @classmethod
    def of(
        cls,
        images: Sequence[np.ndarray],
        signatures: np.ndarray,
        groups: np.ndarray,
        parts: np.ndarray | None = None,
    ) -> "PatchBank":
        """`images` has each image's points. Near copies share a number in `groups`."""
        owners = np.repeat(np.arange(len(images)), list(map(len, images)))
        if len(set(groups)) == 1:  # Images that are all alike must stand in for each other.
            groups = np.arange(len(groups))
        parts = np.full(len(images), SURE) if parts is None else parts
        points, signatures = np.concatenate(images), signatures.astype(np.float32)
        return cls(points, owners, signatures, _radii(signatures), groups, parts)

    def distances(self, points: Tensor, signatures: Tensor) -> Tensor:
        """(n, patches, depths): half the squared distance from each point to the nearest."""
        is_own = self._own_group(signatures)[:, None] == torch.tensor(self.groups)
        queries = torch.cat([points[..., :-1], torch.ones_like(points[..., -1:])], 3)
        queries, nearest = queries.transpose(1, 2).contiguous(), dict[int, Tensor]()
        for part, *arrays in self._blocks:
            coordinates, offsets, owners = map(torch.from_numpy, arrays)
            barred = offsets - FAR * is_own[:, owners][:, None, None]
            block = torch.cat([coordinates.expand(points.shape[0], -1, -1, -1), barred], 2)
            closeness = (queries @ block).amax(3)
            nearest[part] = torch.maximum(nearest.get(part, closeness), closeness)
        closeness = nearest.pop(SURE)
        if nearest:
            closeness = torch.maximum(closeness, reduce(torch.minimum, nearest.values()))
        return (0.5 * points.square().sum(3) - closeness.transpose(1, 2)).clamp_min(0)

    def _own_group(self, signatures: Tensor) -> Tensor:
        """-1 for an image that the bank does not know."""
        known = torch.tensor(self.signatures)
        centred = known - (centre := known.mean(0))
        closest = ((signatures - centre) @ centred.T - 0.5 * centred.square().sum(1)).argmax(1)
        gaps = (signatures - known[closest]).square().sum(1).sqrt()
        is_known = gaps <= torch.tensor(self.radii)[closest]
        return torch.where(is_known, torch.tensor(self.groups)[closest], -1)

    @cached_property
    def _blocks(self) -> list[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
        """Each block's part, coordinates (depths, axes, patches), offsets and owners."""
        blocks = []
        for part in np.unique(self.parts).tolist():
            places = np.flatnonzero(self.parts[self.owners] == part)
            for block in np.array_split(places, len(places) // _BLOCK + 1):
                points = np.ascontiguousarray(self.points[block].transpose(1, 2, 0), np.float32)
                offsets = -0.5 * np.square(points).sum(1, keepdims=True)
                blocks.append((part, points[:, :-1].copy(), offsets, self.owners[block]))
        return blocks


def _radii(signatures: np.ndarray) -> np.ndarray:
    """Half the way to the nearest other signature that is not the same."""
    points = torch.tensor(signatures).double()
    least = 1e-5 * float(points.norm(dim=1).max())
    gaps = (torch.cdist(block, points) for block in points.split(1024))
    nearest = torch.cat([each.masked_fill(each <= least, torch.inf).amin(1) for each in gaps])
    return (nearest / 2).nan_to_num(posinf=least).float().numpy()
