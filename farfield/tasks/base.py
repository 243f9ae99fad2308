"""The contract of a task. No other code asks which task it has."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np
from torch import Tensor

from farfield.tasks.vocabulary import Vocabulary
from farfield.trust.calibration import HeldOut
from farfield.trust.thresholds import Goals, ThresholdFit, Thresholds


class Task(ABC):
    """What a label and an answer are. A label is kept as text, whatever the task."""

    name: ClassVar[str]  # as a model's file stores it
    column: ClassVar[str] = "class"  # of labels and answers, in tables
    asks_each: ClassVar[bool] = False  # whether a label answers for each class, and has `asked`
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
    def scores(self, logits: Tensor) -> Tensor:
        """Each class's score, from 0 to 1."""

    @abstractmethod
    def decide(self, scores: Tensor, thresholds: Thresholds | None) -> Tensor:
        """Each sample's answer. `predict` and the ONNX graph both run this."""

    @abstractmethod
    def columns(
        self, classes: Sequence[str], scores: np.ndarray, answers: np.ndarray
    ) -> dict[str, np.ndarray]:
        """The columns that state the answers in a table of predictions."""

    def is_right(self, answers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Whether each answer agrees with its label. Both are text."""
        return answers == labels

    def members(self, labels: np.ndarray, name: str) -> np.ndarray:
        """Which labels or answers count for this class, in its figures and its goal."""
        return labels == name

    def chances(self, scores: np.ndarray, number: int) -> np.ndarray:
        """Each sample's chance of being one of this class's `members`."""
        return scores[:, number]

    @abstractmethod
    def temperature(self, logits: HeldOut) -> float | None:
        """The divisor that calibrates the logits, if there are enough labels to fit it."""

    @abstractmethod
    def thresholds(self, scores: HeldOut, classes: list[str], goals: Goals) -> ThresholdFit:
        """The thresholds that meet the user's goals on average."""
