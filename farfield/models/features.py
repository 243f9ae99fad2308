"""A featurizer under a head: every model but that of the kernel methods on clips."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from farfield.core.errors import FarfieldError, check_onnx
from farfield.core.lazy import Lazy
from farfield.core.storage import Arrays, save_arrays, under_prefix, with_prefix
from farfield.datasets.inputs import Inputs, Picture
from farfield.datasets.preprocessor import Preprocessor
from farfield.datasets.training_set import Head, Representation, Views
from farfield.features.choosing import unpack_featurizer
from farfield.features.featurizer import MAIN, Featurizer
from farfield.features.images import ImageFeaturizer
from farfield.features.representations import Features
from farfield.features.windows import WindowScorer
from farfield.models.base import Columns, Model, PathName, ReadViews
from farfield.models.class_score import HeadScore
from farfield.models.heads import (
    KernelHead,
    head_width,
    innermost,
    pack_head,
    restore_head,
    standalone,
)
from farfield.networks.classifiers import Classifier
from farfield.networks.devices import CPU, outside_autocast
from farfield.networks.encoders import Encoder
from farfield.tasks.base import Task
from farfield.tasks.registry import TASKS
from farfield.tasks.single_label import SingleLabel
from farfield.trust.drift import Reference
from farfield.trust.familiarity import Familiarity
from farfield.trust.thresholds import Thresholds


@dataclass
class FeatureModel(Model):
    """Its task makes scores of the logits. An uncalibrated kernel head gives decision values."""

    featurizer: Featurizer
    head: Head
    classes: list[str]
    about: dict[str, Any]
    temperature: float | None = None  # divides the logits
    familiarity: Familiarity | None = None
    thresholds: Thresholds | None = None
    reference: Reference | None = None
    # If the head needs several views: gives the model that answers from the main one alone.
    plain: Callable[[], "FeatureModel"] | None = None
    device: torch.device = CPU
    task: Task = SingleLabel()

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
        device: torch.device = CPU, preprocessor: Preprocessor | None = None,
    ) -> "FeatureModel":  # fmt: skip
        """The model of a classifier that holds its own encoder."""
        assert network.encoder is not None
        featurizer = ImageFeaturizer(network.encoder, preprocessor=preprocessor or Preprocessor())
        return cls(featurizer, network.with_encoder(None), classes, about, device=device)

    @property
    def encoder(self) -> Encoder | None:
        return self.featurizer.encoder

    @property
    def tag_thresholds(self) -> list[float]:
        """The score from which each tag is given. Classes that exclude each other have none."""
        return self.thresholds.claims if self.thresholds and self.task.overlaps else []

    def save(self, path: PathName) -> None:
        arrays, description = self._pack()
        save_arrays(Path(path), arrays, kind="feature_model", **description)

    def stored_size(self) -> int:
        """The bytes of its file, but for a short header."""
        return sum(array.nbytes for array in self._pack()[0].values())

    def _pack(self) -> tuple[Arrays, dict[str, Any]]:
        (arrays, stored), (head_arrays, head) = self.featurizer.pack(), pack_head(self.head)
        arrays |= with_prefix("head", head_arrays)
        stored |= {"head": head, "classes": self.classes, "about": self._stored_about()}
        stored |= {"temperature": self.temperature, "task": self.task.name}
        if self.familiarity:
            arrays |= with_prefix("familiarity", asdict(self.familiarity))
        if self.thresholds:
            stored["thresholds"] = asdict(self.thresholds)
        if self.reference:
            arrays |= with_prefix("reference", self.reference.views)
            stored["shares"] = self.reference.shares.tolist()
        if self.plain:
            plain_arrays, stored["plain"] = self.plain()._pack()
            arrays |= with_prefix("plain", plain_arrays)
        return arrays, stored

    @classmethod
    def unpack(cls, arrays: Arrays, stored: dict[str, Any]) -> "FeatureModel":
        head = restore_head(under_prefix("head", arrays), stored["head"])
        featurizer = unpack_featurizer(arrays, stored, head_width(head))
        shape = len(stored["classes"]), featurizer.width
        if isinstance(head, Classifier) and head.head.weight.shape != shape:
            raise FarfieldError("its head does not fit its classes and its backbone")
        parts = under_prefix("familiarity", arrays)
        seen, plain = under_prefix("reference", arrays), None
        if "plain" in stored:
            plain = cls.unpack(under_prefix("plain", arrays), stored["plain"])
        return cls(
            featurizer,
            head,
            stored["classes"],
            stored["about"],
            stored["temperature"],
            Familiarity(**parts) if parts else None,
            Thresholds(**stored["thresholds"]) if "thresholds" in stored else None,
            Reference(seen, np.array(stored["shares"])) if seen else None,
            Lazy(lambda: plain) if plain else None,
            task=TASKS[stored.get("task", SingleLabel.name)],
        )

    def for_inputs(self, inputs: Inputs) -> "FeatureModel":
        of_images = self.featurizer if isinstance(self.featurizer, ImageFeaturizer) else None
        if inputs.are_features and of_images and of_images.preprocessor.stretches:
            raise FarfieldError(
                "this model scales images of over 8 bits itself, so it takes no features from "
                "`embed`: give it the images, or one grey image in memory as [array]"
            )
        if inputs.are_features and of_images and len(of_images.weights) > 1 and not self.plain:
            raise FarfieldError(
                "this model reads several views of an image, so it takes no features from "
                "`embed`: give it the images"
            )
        return self.plain() if self.plain and inputs.are_features else self

    def scores(self, views: Views, rows: np.ndarray | None = None) -> np.ndarray:
        """(rows, classes)."""
        rows = np.arange(len(views[MAIN])) if rows is None else rows
        if not len(rows):
            return np.empty((0, len(self.classes)))
        values = self.head.scores(Features(views[MAIN], all_views=views), rows)
        if isinstance(innermost(self.head), KernelHead) and not self.temperature:
            return values
        return self.task.scores(
            torch.tensor(values.astype(float) / (self.temperature or 1))
        ).numpy()

    def chosen(self, scores: np.ndarray) -> np.ndarray:
        """The number of each sample's class, or whether it has each tag."""
        return self.task.decide(torch.tensor(scores), self.thresholds).numpy()

    def stated(self, scores: np.ndarray) -> Columns:
        """The columns of the answers and of their own scores."""
        answers = self.task.decide(values := torch.tensor(scores), self.thresholds)
        return {
            self.task.column: self.task.texts(self.classes, answers.numpy()),
            "score": self.task.confidence(values, answers).numpy(),
        }

    def shares(self, scores: np.ndarray) -> np.ndarray:
        """The share of these samples that is given each class."""
        answers = self.stated(scores)[self.task.column]
        return self.task.counts(answers, self.classes).to_numpy() / len(answers)

    def answers(self, views: Views, rows: np.ndarray | None = None) -> pd.DataFrame:
        """`predict`'s table, without the paths."""
        return pd.DataFrame(self.columns(views, rows))

    @outside_autocast()
    def columns(self, views: Views, rows: np.ndarray | None = None) -> Columns:
        scores, main = self.scores(views, rows), views[MAIN] if rows is None else views[MAIN][rows]
        blocks = zip(torch.tensor(scores).split(2048), torch.tensor(main).split(2048), strict=True)
        parts = [self.verdicts(*block) for block in blocks]
        found = {name: torch.cat([part[name] for part in parts]).numpy() for name in parts[0]}
        del found[self.task.column]
        return self._with_scores(scores, self.stated(scores) | found)

    def verdicts(self, scores: Tensor, features: Tensor) -> dict[str, Tensor]:
        """All that follows from the scores. `predict` and the ONNX graph both run this."""
        found = {self.task.column: (answers := self.task.decide(scores, self.thresholds))}
        if self.familiarity:
            found["unfamiliar"] = self.familiarity.unfamiliar(features.float()).to(scores.dtype)
        if self.thresholds and self.thresholds.review is not None:
            confidence = self.task.confidence(scores, answers)
            found["review"] = self.thresholds.to_review(scores, confidence, found["unfamiliar"])
        return found

    def evidence(
        self, sample: Picture, class_number: int, views: Views | None = None
    ) -> np.ndarray:
        score = HeadScore(self.head, self.task, class_number, self.temperature or 1, views or {})
        return self.featurizer.for_serving(self.device).evidence(sample, score, self.device)

    def image_size(self, sample: Picture) -> tuple[int, int]:
        return self.featurizer.image_size(sample)

    def preview(self, sample: Picture, longest: int) -> np.ndarray:
        pixels = self.featurizer.preview(sample, longest)
        return super().preview(sample, longest) if pixels is None else pixels

    def reader(self) -> ReadViews:
        return partial(self.featurizer.for_serving(self.device).read, device=self.device)

    def window_scorer(self) -> WindowScorer:
        def classify(views: Views) -> tuple[np.ndarray, float]:
            scores = self.scores(views)
            verdicts = self.verdicts(torch.tensor(scores), torch.tensor(views[MAIN]))
            return scores[0], verdicts["unfamiliar"].item()

        scorer = self.featurizer.window_scorer(classify, self.device)
        return replace(scorer, thresholds=self.tag_thresholds)

    def to_onnx(
        self,
        path: PathName,
        all_outputs: bool = False,
        *,
        fixed_size: bool = False,
        int8: Any = None,
    ) -> None:
        check_onnx()
        from farfield.models.onnx_file import write_onnx  # It needs the `onnx` extra.

        write_onnx(self, Path(path), all_outputs, fixed_size, int8)
