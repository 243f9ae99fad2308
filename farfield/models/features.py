"""A featurizer under a head: every model but that of the kernel methods on clips."""

import copy
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.special import softmax

from farfield.core.errors import FarfieldError
from farfield.core.storage import Arrays, save_arrays, under_prefix, with_prefix
from farfield.datasets.inputs import Inputs
from farfield.datasets.training_set import Head, Representation, Views
from farfield.features.choosing import unpack_featurizer
from farfield.features.featurizer import MAIN, Featurizer
from farfield.features.images import ImageFeaturizer
from farfield.features.representations import Features
from farfield.features.windows import WindowScorer
from farfield.models.base import Model, PathName, stored_model
from farfield.models.heads import KernelHead, head_width, pack_head, restore_head, standalone
from farfield.models.onnx import write_onnx
from farfield.networks.classifiers import Classifier, restore_classifier
from farfield.networks.devices import CPU, choose_device
from farfield.networks.encoders import Encoder
from farfield.trust.familiarity import Familiarity


@dataclass
class FeatureModel(Model):
    """Its scores are a softmax. A kernel head with no temperature gives decision values."""

    featurizer: Featurizer
    head: Head
    classes: list[str]
    about: dict[str, Any]
    temperature: float | None = None  # divides the logits
    familiarity: Familiarity | None = None
    device: torch.device = CPU

    def __post_init__(self) -> None:
        self.kind = self.featurizer.kind

    @classmethod
    def of(
        cls, featurizer: Featurizer, head: Head, samples: Representation, classes: list[str],
        about: dict[str, Any],
    ) -> "FeatureModel":  # fmt: skip
        """The model of a head that was fitted on `samples`."""
        return cls(featurizer, standalone(head, samples), classes, about)

    @classmethod
    def of_network(
        cls, network: Classifier, classes: list[str], about: dict[str, Any],
        device: torch.device = CPU, exact: bool = False,
    ) -> "FeatureModel":  # fmt: skip
        """The model of a classifier that holds its own encoder."""
        assert network.encoder is not None
        featurizer = ImageFeaturizer(network.encoder, exact)
        return cls(featurizer, network.with_encoder(None), classes, about, device=device)

    @property
    def encoder(self) -> Encoder | None:
        return self.featurizer.encoder

    @property
    def image_size(self) -> int | None:
        return self.encoder.architecture.image_size if self.encoder else None

    @property
    def classifier(self) -> Classifier:
        """The backbone and the head as one network."""
        if not isinstance(self.head, Classifier):
            raise FarfieldError("a kernel method's model can't be written as ONNX")
        return self.head.with_encoder(self.encoder)

    def save(self, path: PathName) -> None:
        (arrays, description), (head_arrays, head) = self.featurizer.pack(), pack_head(self.head)
        arrays |= with_prefix("head", head_arrays)
        if self.familiarity:
            arrays |= with_prefix("familiarity", asdict(self.familiarity))
        own = {"classes": self.classes, "about": self.about, "temperature": self.temperature}
        save_arrays(Path(path), arrays, kind="feature_model", head=head, **description, **own)

    @classmethod
    def load(cls, path: Path, device: str = "cpu") -> "FeatureModel":
        with stored_model(path) as (arrays, stored):
            model = (cls._of_network if stored["kind"] == "image_model" else cls._of_parts)(
                arrays, stored
            )
            blank = {MAIN: np.ones((1, model.featurizer.width), np.float32)}
            if model.scores(blank).shape[1] != len(model.classes):
                raise FarfieldError("its classes do not fit its head")
        model.device = choose_device(device)
        return model

    @classmethod
    def _of_network(cls, arrays: Arrays, stored: dict[str, Any]) -> "FeatureModel":
        """Formats 1 and 2 stored a comparison's model of images as one network."""
        network, of_format_1 = (
            restore_classifier(arrays, stored),
            "pooling" not in stored["architecture"],
        )
        return cls.of_network(network, stored["classes"], stored["about"], exact=of_format_1)

    @classmethod
    def _of_parts(cls, arrays: Arrays, stored: dict[str, Any]) -> "FeatureModel":
        head_arrays, head_description = under_prefix("head", arrays), stored["head"]
        if "support" in arrays:  # Format 2 kept a kernel head's points outside it.
            head_arrays["points"], head_description = arrays["support"], {"unit": stored["unit"]}
        head, parts = (
            restore_head(head_arrays, head_description),
            under_prefix("familiarity", arrays),
        )
        return cls(
            unpack_featurizer(arrays, stored, head_width(head)),
            head,
            stored["classes"],
            stored["about"],
            stored["temperature"],
            Familiarity(**parts) if parts else None,
        )

    def scores(self, views: Views) -> np.ndarray:
        """(samples, classes)."""
        if not len(rows := np.arange(len(views[MAIN]))):
            return np.empty((0, len(self.classes)))
        values = self.head.scores(Features(views[MAIN], all_views=views), rows)
        if isinstance(self.head, KernelHead) and not self.temperature:
            return values
        return softmax(values.astype(float) / (self.temperature or 1), axis=1)

    def answers(self, views: Views) -> pd.DataFrame:
        """`predict`'s table, without the paths."""
        more = {"unfamiliar": self.familiarity.unfamiliar(views[MAIN])} if self.familiarity else {}
        return self._table(self.scores(views), **more)

    def _predict(self, inputs: Inputs) -> tuple[pd.DataFrame, dict[int, str]]:
        views, causes = self.featurizer.read(inputs, self.device)
        return self.answers(views), causes

    def window_scorer(self) -> WindowScorer:
        def classify(views: Views) -> tuple[np.ndarray, float]:
            assert self.familiarity is not None
            return self.scores(views)[0], self.familiarity.unfamiliar(views[MAIN]).item()

        return self.featurizer.window_scorer(classify, self.device)

    def to_onnx(self, path: PathName) -> None:
        """The output is `scores` alone: `unfamiliar` needs `predict`."""
        if self.kind != "images":
            super().to_onnx(path)
        whole = copy.deepcopy(self.classifier)
        for parameter in whole.head.parameters():
            parameter.data /= self.temperature or 1
        write_onnx(Path(path), whole, self.classes)
