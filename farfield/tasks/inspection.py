"""Normal against the rest: a sample is good, has a labeled kind of defect, or is `anomalous`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from farfield.core.errors import FarfieldError
from farfield.datasets.manifest import name_key, sorted_names
from farfield.tasks.single_label import SingleLabel
from farfield.tasks.vocabulary import Vocabulary
from farfield.trust.calibration import HeldOut
from farfield.trust.thresholds import NEVER, Thresholds, recall_threshold

NORMAL, ANOMALOUS = "normal", "anomalous"
_ALARM = 0.5  # The head gives the normal class this score at its threshold for false alarms.


@dataclass(frozen=True)
class Inspection(SingleLabel):
    """The normal class comes first and `anomalous` last, so a stored model needs no names.

    The first logit is the log-odds of being normal. The others share the rest among the kinds.
    """

    name = "inspection"
    sought = (ANOMALOUS,)
    normal: str = NORMAL
    in_source: bool = True  # whether the source has normal samples
    folder: str = ""  # the name of the normal samples' folder, which labels may use for their class

    def read(self, text: str, vocabulary: Vocabulary, origin: str) -> str:
        if self.folder and name_key(text) == name_key(self.folder):
            return self.normal
        return super().read(text, vocabulary, origin)

    def classes(self, known: Sequence[str], labels: Sequence[str]) -> list[str]:
        if not self.in_source and self.normal not in labels:
            raise FarfieldError(f"normal: {self.normal!r} is neither a folder nor a label's class")
        return [self.normal, *sorted_names({*known, *labels} - {self.normal, ANOMALOUS}), ANOMALOUS]

    def scores(self, logits: Tensor) -> Tensor:
        odds, kinds = logits[:, :1], logits[:, 1:].softmax(1)
        return torch.cat([odds.sigmoid(), (-odds).sigmoid() * kinds], 1)

    def decide(self, scores: Tensor, thresholds: Thresholds | None) -> Tensor:
        return (thresholds or self._without_goals(scores.shape[1])).choose(scores)

    def is_right(self, answers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """`anomalous` agrees with every kind of defect: it finds it, and names no wrong kind."""
        are_defects = ~np.isin(answers, ["", self.normal]) & ~np.isin(labels, ["", self.normal])
        is_unnamed = (answers == ANOMALOUS) | (labels == ANOMALOUS)
        return (answers == labels) | (are_defects & is_unnamed)

    def members(self, labels: np.ndarray, name: str) -> np.ndarray:
        """A figure or a goal for `anomalous` is about the defects of all kinds."""
        return labels != self.normal if name == ANOMALOUS else labels == name

    def chances(self, scores: np.ndarray, number: int) -> np.ndarray:
        return 1 - scores[:, 0] if number == scores.shape[1] - 1 else scores[:, number]

    def temperature(self, logits: HeldOut) -> float | None:
        is_defect = (logits.labels > 0).astype(int)
        if len(set(is_defect)) < 2:
            return None
        odds = np.c_[logits.values[:, 0], np.zeros(len(is_defect))]
        return super().temperature(replace(logits, labels=is_defect, values=odds))

    def _without_goals(self, classes: int) -> Thresholds:
        return Thresholds([NEVER] * classes, passes=_ALARM)

    def _for_recall(
        self, thresholds: Thresholds, scores: np.ndarray, number: int, share: float
    ) -> Thresholds:
        if number < len(thresholds.claims) - 1:
            return super()._for_recall(thresholds, scores, number, share)
        highest = -recall_threshold(-scores[:, 0], share)
        return replace(thresholds, passes=max(_ALARM, highest + 1e-6))
