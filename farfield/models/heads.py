"""Storing what a method has learned, in whichever of its forms."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from farfield.core.errors import FarfieldError
from farfield.core.linear import LinearProbe, euclidean, unit_length
from farfield.core.storage import Arrays, load_arrays, save_arrays, under_prefix, with_prefix
from farfield.datasets.training_set import Head, Representation
from farfield.features.featurizer import MAIN
from farfield.features.joined import JoinedHead
from farfield.kernels.expansion import Expansion
from farfield.methods.inspection.detector import Detector
from farfield.networks.classifiers import (
    Classifier,
    pack_classifier,
    probe_classifier,
    restore_classifier,
)
from farfield.shallow.views import REGIONS, RegionProbe, ViewProbe


@dataclass(frozen=True)
class KernelHead:
    """An expansion together with the points of its support samples."""

    expansion: Expansion
    points: np.ndarray
    unit: bool  # whether distances are between features of unit length

    def scores(self, samples: Representation, rows: np.ndarray) -> np.ndarray:
        features = unit_length(samples.features[rows]) if self.unit else samples.features[rows]
        return np.concatenate([
            self.expansion.decision_values(euclidean(block, self.points)[None])
            for block in np.array_split(features, len(features) // 4096 + 1)
        ])  # fmt: skip


def standalone(head: Head, samples: Representation) -> Head:
    """The head in a form that scores other samples than those that it was fitted on."""
    if isinstance(head, Expansion):
        return KernelHead(head, samples.points(head.support), samples.unit)
    return probe_classifier(None, head) if isinstance(head, LinearProbe) else head


def innermost(head: Head) -> Head:
    """The part of a head that classifies, after any join of the views."""
    return head.head if isinstance(head, JoinedHead) else head


def head_width(head: Head) -> int:
    """The width of the main view that a stored head takes."""
    if isinstance(head, JoinedHead):
        return head_width(head.join)
    if isinstance(head, KernelHead):
        return head.points.shape[1]
    if isinstance(head, Detector):  # Without patches, a point is the main view and one zero.
        return head.flaws.shape[2] - 1
    if isinstance(head, ViewProbe):
        return len(head.weights[MAIN])
    assert isinstance(head, Classifier)
    return head.head.in_features


class HeadNetwork(nn.Module):
    """A head as a module on views, for ONNX."""

    def __init__(self, head: Head) -> None:
        super().__init__()
        if not isinstance(innermost(head), Classifier | ViewProbe | Detector):
            raise FarfieldError(
                "a kernel method's or an estimator's model can't be written as ONNX"
            )
        self.join = HeadNetwork(head.join) if isinstance(head, JoinedHead) else None
        self.head = innermost(head)

    def forward(self, views: dict[str, Tensor]) -> Tensor:
        if self.join:
            views = {MAIN: self.join(views)}
        if isinstance(self.head, Classifier):
            return self.head(views[MAIN])
        if isinstance(self.head, Detector):
            return self.head.logits(views)
        assert isinstance(self.head, ViewProbe)
        weights = self.head.weights.items()
        parts = (F.normalize(views[name]) @ torch.tensor(weight) for name, weight in weights)
        logits = sum(parts, torch.tensor(self.head.bias))
        if not isinstance(self.head, RegionProbe):
            return logits
        regions = F.normalize(views[REGIONS].unflatten(1, (-1, len(self.head.local))), dim=2)
        best = (regions @ logits.new_tensor(self.head.local)).amax(1)
        return logits + logits.new_tensor(self.head.factors) * best


def is_storable(head: Head) -> bool:
    return isinstance(
        innermost(head), LinearProbe | ViewProbe | Classifier | Expansion | KernelHead | Detector
    )


def pack_head(head: Head) -> tuple[Arrays, dict[str, Any]]:
    match head:
        case LinearProbe():  # It is stored as a network's last layer.
            return pack_classifier(probe_classifier(None, head))
        case RegionProbe():
            arrays = pack_head(ViewProbe(head.weights, head.bias))[0]
            return arrays | {"local": head.local, "factors": head.factors}, {}
        case ViewProbe():
            return with_prefix("view", head.weights) | {"bias": head.bias}, {}
        case Classifier():
            return pack_classifier(head)
        case JoinedHead():
            arrays, description = pack_head(head.head)
            return arrays | with_prefix("join", pack_head(head.join)[0]), description
        case Detector():
            return head.pack(), {}
        case Expansion():
            return asdict(head), {}
        case KernelHead():
            return asdict(head.expansion) | {"points": head.points}, {"unit": head.unit}
    raise FarfieldError(
        "this model can't be saved, since a model's file holds no pickled estimator: "
        "return a LinearProbe from the method's `fit`"
    )


def restore_head(arrays: Arrays, description: dict[str, Any]) -> Head:
    if join := under_prefix("join", arrays):
        rest = {name: array for name, array in arrays.items() if not name.startswith("join.")}
        probe = ViewProbe(under_prefix("view", join), join["bias"])
        return JoinedHead(probe, restore_head(rest, description))
    if weights := under_prefix("view", arrays):
        if "local" in arrays:
            return RegionProbe(weights, arrays["bias"], arrays["local"], arrays["factors"])
        return ViewProbe(weights, arrays["bias"])
    if "flaws" in arrays:
        return Detector.unpack(arrays)
    if "gammas" not in arrays:
        return restore_classifier(arrays, description)
    expansion = Expansion(**{name: array for name, array in arrays.items() if name != "points"})
    if "points" not in arrays:
        return expansion
    return KernelHead(expansion, arrays["points"], description["unit"])


def save_head(path: Path, head: Head) -> None:
    arrays, description = pack_head(head)
    save_arrays(path, arrays, kind="classifier", **description)


def load_head(path: Path) -> Head:
    return restore_head(*load_arrays(path))
