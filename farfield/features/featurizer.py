"""What turns samples into named views, and its simplest kind: features that the user has."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import torch
from torch import Tensor, nn

from farfield.core.errors import NO_MAPS, FarfieldError
from farfield.core.files import user_cache
from farfield.core.storage import Arrays
from farfield.datasets.inputs import Inputs, Picture
from farfield.datasets.training_set import Views
from farfield.features.windows import WindowScorer
from farfield.networks.encoders import Encoder
from farfield.shallow.views import ViewProbe

MAIN = "features"  # the view that methods get as `data.features`
Causes = dict[int, str]  # why each unreadable sample is so, by its place
Classify = Callable[[Views], tuple[np.ndarray, float]]  # one sample's scores and `unfamiliar`


class ClassScore(Protocol):
    """How strongly a head favours one class, as a function of the views."""

    @property
    def number(self) -> int:
        """The class's place among the model's."""

    @property
    def known(self) -> Views:
        """Those of the explained sample's views that need not be computed again."""

    def values(self, views: Views) -> np.ndarray:
        """One for each sample."""

    def slopes(self, views: Views) -> Views | None:
        """Its gradient at one sample's views. None if it moves in steps, as a tree's does."""

    def of_patches(self, views: Views) -> np.ndarray:
        """Its value at each patch of one sample, if the head scores patches."""


class Featurizer(ABC):
    """Computes samples' views, caches them, and stores itself in a model's file."""

    kind: ClassVar[str] = "images"  # which files of a folder it reads
    noun: ClassVar[str] = "images"  # what messages call its samples
    encoder: Encoder | None = None  # the backbone behind the main view
    regions: bool = False  # whether one view holds the vectors of each image's regions
    serving = False  # whether `for_serving` made it

    @property
    def cache(self) -> Path | None:
        """The folder of the feature cache. Serving uses none."""
        return None if self.serving else user_cache()

    @property
    def encoders(self) -> list[Encoder]:
        """All the networks that `views` runs."""
        return [self.encoder] if self.encoder else []

    def for_serving(self, device: torch.device) -> Self:
        """A twin with the same weights, which threads can share and which writes nothing."""
        for encoder in self.encoders:
            encoder.to(device).eval()
        twin = copy.copy(self)
        twin.serving = True
        return twin

    @property
    @abstractmethod
    def width(self) -> int:
        """Of the main view."""

    @property
    def weights(self) -> dict[str, float]:
        """How much each view counts."""
        return {MAIN: 1}

    @abstractmethod
    def views(self, samples: list[Picture], device: torch.device) -> tuple[Views, Causes]:
        """The views of the samples that can be read."""

    @abstractmethod
    def pack(self) -> tuple[Arrays, dict[str, Any]]:
        """Its part of a model's arrays and description."""

    def read(self, inputs: Inputs, device: torch.device) -> tuple[Views, Causes]:
        """As `views`. An array of features is taken for the main view."""
        if not isinstance(inputs.items, np.ndarray):
            return self.views(inputs.items, device)
        if inputs.items.shape[1] != self.width:
            raise FarfieldError(
                f"this model takes {self.width} features, not {inputs.items.shape[1]}"
            )
        return {MAIN: inputs.items}, {}

    def fitted(
        self, inputs: Inputs, is_target: np.ndarray, device: torch.device, seed: int
    ) -> "Featurizer":
        """The featurizer to use on these domains, if it learns from them. It sees no label."""
        return self

    def name_classifier(self, texts: Sequence[str]) -> ViewProbe | None:
        """A classifier from each class's name or description, if a backbone reads text."""
        return None

    def network(self) -> tuple[nn.Module, Tensor]:
        """A module from a batch to its views, for ONNX, and an example of such a batch."""
        raise FarfieldError("only image models can be written as ONNX")

    def preview(self, sample: Picture, size: int) -> np.ndarray | None:
        """An RGB picture of the sample for a person to look at, at most `size` px a side."""
        return None

    def evidence(self, sample: Picture, score: ClassScore, device: torch.device) -> np.ndarray:
        """A grid (rows, columns) over the whole upright image: what each place adds to `score`."""
        raise FarfieldError(NO_MAPS)

    def image_size(self, sample: Picture) -> tuple[int, int]:
        """The upright image's height and width."""
        raise FarfieldError(NO_MAPS)

    def window_scorer(self, classify: Classify, device: torch.device) -> WindowScorer:
        raise FarfieldError("a timeline needs a model of clips, and this is one of images")


@dataclass
class GivenFeatures(Featurizer):
    """The user's own features. A DataFrame's columns are matched by their names."""

    count: int
    columns: list[str] | None = None
    noun = "samples"

    @property
    def width(self) -> int:
        return self.count

    def read(self, inputs: Inputs, device: torch.device) -> tuple[Views, Causes]:
        return super().read(inputs.with_columns(self.columns), device)

    def views(self, samples: list[Picture], device: torch.device) -> tuple[Views, Causes]:
        raise FarfieldError("this model was fitted on features, and takes an array of them")

    def network(self) -> tuple[nn.Module, Tensor]:
        return _MainView(), torch.zeros(2, self.count)

    def pack(self) -> tuple[Arrays, dict[str, Any]]:
        return {}, {"architecture": None, "columns": self.columns}


class _MainView(nn.Module):
    def forward(self, features: Tensor) -> dict[str, Tensor]:
        return {MAIN: features}
