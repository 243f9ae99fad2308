"""The contract of a task. No other code asks which task it has."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar

import numpy as np
import pandas as pd
from torch import Tensor

from farfield.tasks.vocabulary import Vocabulary
from farfield.trust.calibration import HeldOut
from farfield.trust.thresholds import Goals, ThresholdFit, Thresholds


class Task(ABC):
    """What a label and an answer are. A label is kept as text, whatever the task.

    Beside each label stands `asked`: the tags that its author looked for, or "" for all classes.
    """

    name: ClassVar[str]  # as a model's file stores it
    column: ClassVar[str] = "class"  # of labels and answers, in tables
    overlaps: ClassVar[bool] = False  # whether a sample may be of several classes, or of none
    sought: ClassVar[tuple[str, ...]] = ()  # rare classes, whose likely members are worth a label

    @abstractmethod
    def read(self, text: str, vocabulary: Vocabulary, origin: str) -> str:
        """A label that a user wrote, in the known spelling. `origin` says where, for messages."""

    def names_in(self, label: str) -> list[str]:
        """The classes that a label or an answer names."""
        return [label] if label else []

    def renamed(self, label: str, new_name: Callable[[str], str]) -> str:
        """The label with each of its classes under the name that `new_name` gives it."""
        return label and new_name(label)

    @abstractmethod
    def classes(self, known: Sequence[str], labels: Sequence[str]) -> list[str]:
        """The classes of a model that learns from these labels. Too few are refused."""

    @abstractmethod
    def encode(
        self, labels: np.ndarray, asked: np.ndarray, classes: Sequence[str]
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The `labels` and the `tags` of a training set."""

    @abstractmethod
    def scores(self, logits: Tensor) -> Tensor:
        """Each class's score, from 0 to 1."""

    @abstractmethod
    def decide(self, scores: Tensor, thresholds: Thresholds | None) -> Tensor:
        """Each sample's answer. `predict` and the ONNX graph both run this."""

    @abstractmethod
    def confidence(self, scores: Tensor, answers: Tensor) -> Tensor:
        """The score of each sample's whole answer."""

    @abstractmethod
    def texts(self, classes: Sequence[str], answers: np.ndarray) -> np.ndarray:
        """The answers as a table of predictions shows them."""

    @abstractmethod
    def label_scores(
        self, scores: np.ndarray, labels: np.ndarray, asked: np.ndarray, classes: Sequence[str]
    ) -> np.ndarray:
        """The score of each sample's own label."""

    def as_labels(self, answers: np.ndarray, asked: np.ndarray) -> np.ndarray:
        """The answers' texts in the form in which they can be compared with these labels."""
        return answers

    def is_right(self, answers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Whether each answer agrees with its label. Both are text."""
        return answers == labels

    def members(self, labels: np.ndarray, name: str) -> np.ndarray:
        """Which labels or answers count for this class, in its figures and its goal."""
        return labels == name

    def covers(self, asked: np.ndarray, name: str) -> np.ndarray:
        """Which labels say whether their sample is of this class."""
        return np.ones(len(asked), bool)

    def chances(self, scores: np.ndarray, number: int) -> np.ndarray:
        """Each sample's chance of being one of this class's `members`."""
        return scores[:, number]

    def counts(self, labels: Iterable[str], classes: Sequence[str]) -> pd.Series:
        """How many of the labels or answers name each class."""
        counts = Counter[str]()
        for label, count in Counter(labels).items():
            counts.update(dict.fromkeys(self.names_in(label), count))
        return pd.Series([counts[name] for name in classes], list(classes), int)

    @abstractmethod
    def confusion(
        self, counted: pd.DataFrame, names: list[str], classes: list[str]
    ) -> pd.DataFrame:
        """A row for each of `names`, which counts its labels by their answers.

        `counted` has the columns `class`, `asked` and `predicted`.
        """

    @abstractmethod
    def temperature(self, logits: HeldOut) -> float | None:
        """The divisor that calibrates the logits, if there are enough labels to fit it."""

    @abstractmethod
    def fitted_temperature(self, logits: np.ndarray, wanted: np.ndarray) -> float:
        """The divisor under which these labels, or another model's scores, are likeliest."""

    @abstractmethod
    def thresholds(self, scores: HeldOut, classes: list[str], goals: Goals) -> ThresholdFit:
        """The thresholds that meet the user's goals on average."""
