"""Tags: a sample has any number of classes, and each is decided by itself."""

from collections.abc import Callable, Sequence

import numpy as np
from torch import Tensor

from farfield.core.errors import FarfieldError
from farfield.datasets.manifest import sorted_names
from farfield.datasets.tags import NO_TAGS, SEPARATOR, join_tags, split_tags
from farfield.tasks.base import Task
from farfield.tasks.vocabulary import Vocabulary
from farfield.trust.calibration import HeldOut
from farfield.trust.thresholds import Goals, ThresholdFit, Thresholds


class Tags(Task):
    name = "tags"
    column = "tags"
    asks_each = True

    def read(self, text: str, vocabulary: Vocabulary, origin: str) -> str:
        return join_tags(vocabulary.spell(tag, origin) for tag in split_tags(text))

    def names_in(self, label: str) -> list[str]:
        return split_tags(label)

    def renamed(self, label: str, new_name: Callable[[str], str]) -> str:
        return label and join_tags(map(new_name, split_tags(label)))

    def classes(self, known: Sequence[str], labels: Sequence[str]) -> list[str]:
        tags = sorted_names([*known, *(tag for label in set(labels) for tag in split_tags(label))])
        if not tags:
            raise FarfieldError("no tag is known: give a source, classes or labels")
        for tag in tags:
            if SEPARATOR in tag or tag.casefold() == NO_TAGS:
                raise FarfieldError(f"a tag can't be called {tag!r}: give it another name")
        return tags

    def scores(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def decide(self, scores: Tensor, thresholds: Thresholds | None) -> Tensor:
        return scores >= 0.5

    def columns(
        self, classes: Sequence[str], scores: np.ndarray, answers: np.ndarray
    ) -> dict[str, np.ndarray]:
        return {}

    def temperature(self, logits: HeldOut) -> float | None:
        return None

    def thresholds(self, scores: HeldOut, classes: list[str], goals: Goals) -> ThresholdFit:
        return ThresholdFit(goals)
