"""From the recall and the accuracy that were asked for to a model's thresholds."""

from dataclasses import dataclass, field

import numpy as np
import torch

from farfield.trust.thresholds import (
    NEVER,
    Thresholds,
    labels_needed,
    recall_threshold,
    review_threshold,
)


@dataclass(frozen=True)
class HeldOut:
    """The target's training labels, each scored by a model that was fitted without it."""

    rows: np.ndarray
    labels: np.ndarray
    scores: np.ndarray  # (labels, classes)
    is_random: np.ndarray

    def enough(self, among: np.ndarray, needed: int) -> np.ndarray:
        """The random ones among these labels if they suffice, and else all of these."""
        return among & self.is_random if (among & self.is_random).sum() >= needed else among


@dataclass
class Promises:
    thresholds: Thresholds | None = None
    recall: dict[str, float] = field(default_factory=dict)
    accuracy: float | None = None
    # How many more labels each promise needs, by its class; "" stands for the accuracy.
    missing: dict[str, int] = field(default_factory=dict)
    rough: set[str] = field(default_factory=set)  # those that rest on labels that are not random

    @classmethod
    def keep(
        cls, held: HeldOut, classes: list[str], recall: dict[str, float], accuracy: float | None
    ) -> "Promises":
        found, claims = cls(None, recall, accuracy), [NEVER] * len(classes)
        if not recall and accuracy is None:
            return found

        def evidence(name: str, among: np.ndarray, share: float) -> np.ndarray:
            used = held.enough(among, needed := labels_needed(share))
            if used.sum() < needed:
                found.missing[name] = needed - int(used.sum())
            elif not held.is_random[used].all():
                found.rough.add(name)
            return used

        for name, share in recall.items():
            used = evidence(name, held.labels == (number := classes.index(name)), share)
            claims[number] = recall_threshold(held.scores[used, number], share)
        found.thresholds = Thresholds(claims)
        if accuracy is not None:
            used = evidence("", np.ones(len(held.rows), bool), accuracy)
            chosen = found.thresholds.choose(torch.tensor(held.scores[used])).numpy()
            sureness = held.scores[used][np.arange(len(chosen)), chosen]
            least = review_threshold(sureness, chosen == held.labels[used], accuracy)
            found.thresholds = Thresholds(claims, least)
        return found
