"""Tags: a sample has any number of classes, and each is decided by itself."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from farfield.core.errors import FarfieldError
from farfield.datasets.manifest import sorted_names
from farfield.datasets.tags import NO_TAGS, SEPARATOR, join_tags, split_tags, tag_matrix
from farfield.datasets.training_set import UNLABELED
from farfield.tasks.base import Task
from farfield.tasks.vocabulary import Vocabulary
from farfield.trust.calibration import HeldOut, fit_tag_temperature
from farfield.trust.thresholds import (
    NEVER,
    Goals,
    ThresholdFit,
    Thresholds,
    best_f1_threshold,
    recall_threshold,
    review_threshold,
)

_SAME_SCORE = 1e-6


class Tags(Task):
    """An answer is right if all its tags are, as far as the label was asked for them."""

    name = "tags"
    column = "tags"
    overlaps = True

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

    def encode(
        self, labels: np.ndarray, asked: np.ndarray, classes: Sequence[str]
    ) -> tuple[np.ndarray, np.ndarray]:
        """A sample's number is that of its rarest tag, and with none the number after the last."""
        present, is_labeled = tag_matrix(labels, classes), labels != ""
        known = (present | tag_matrix(asked, classes) | (asked == "")[:, None]) & is_labeled[
            :, None
        ]
        rarity = np.c_[present / (1 + present.sum(0)), np.full(len(labels), 1e-12)]
        numbers = np.where(is_labeled, rarity.argmax(1), UNLABELED)
        return numbers, np.where(known, present, np.nan).astype(np.float32)

    def scores(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def decide(self, scores: Tensor, thresholds: Thresholds | None) -> Tensor:
        return scores >= scores.new_tensor(thresholds.claims if thresholds else 0.5)

    def confidence(self, scores: Tensor, answers: Tensor) -> Tensor:
        return torch.where(answers, scores, 1 - scores).prod(1)

    def texts(self, classes: Sequence[str], answers: np.ndarray) -> np.ndarray:
        names = np.array(classes, object)
        return np.array([SEPARATOR.join(names[row]) for row in answers], object)

    def label_scores(
        self, scores: np.ndarray, labels: np.ndarray, asked: np.ndarray, classes: Sequence[str]
    ) -> np.ndarray:
        """That of the tag which the model doubts most."""
        marks = self.encode(labels, asked, classes)[1]
        return np.nan_to_num(1 - np.abs(marks - scores), nan=1).min(1)

    def as_labels(self, answers: np.ndarray, asked: np.ndarray) -> np.ndarray:
        looked_for = {text: set(split_tags(text)) for text in set(asked)}
        return np.array(
            [
                join_tags(tag for tag in split_tags(answer) if not own or tag in looked_for[own])
                for answer, own in zip(answers, asked, strict=True)
            ],
            object,
        )

    def members(self, labels: np.ndarray, name: str) -> np.ndarray:
        wanted = f"{SEPARATOR}{name}{SEPARATOR}"
        return np.array([wanted in f"{SEPARATOR}{text}{SEPARATOR}" for text in labels], bool)

    def covers(self, asked: np.ndarray, name: str) -> np.ndarray:
        return (asked == "") | self.members(asked, name)

    def confusion(
        self, counted: pd.DataFrame, names: list[str], classes: list[str]
    ) -> pd.DataFrame:
        has, given = (tag_matrix(counted[column], names) for column in ("class", "predicted"))
        cases = {"found": has & given, "missed": has & ~given, "false_alarms": ~has & given}
        counts = {case: which.sum(0) for case, which in cases.items()}
        return pd.DataFrame(counts, pd.Index(names, name="class"))

    def temperature(self, logits: HeldOut) -> float | None:
        used = logits.to_calibrate()
        return None if used is None else self.fitted_temperature(used.values, used.labels)

    def fitted_temperature(self, logits: np.ndarray, wanted: np.ndarray) -> float:
        return fit_tag_temperature(logits, wanted)

    def thresholds(self, scores: HeldOut, classes: list[str], goals: Goals) -> ThresholdFit:
        """With no goal, a tag's threshold gives it the best F1 that the target's scores promise."""
        assert scores.of_target is not None
        # Of a tag that nothing is known of, all samples have one score, and would all get it.
        claims = [
            best_f1_threshold(own) if np.ptp(own) > _SAME_SCORE else 0.5
            for own in scores.of_target.T
        ]
        fit = ThresholdFit(goals)
        for name, share in goals.recall.items():
            number = classes.index(name)
            used = fit.evidence(scores, name, scores.labels[:, number] == 1, share)
            least = recall_threshold(scores.values[used, number], share)
            claims[number] = min(claims[number], least)
        fit.thresholds = Thresholds(claims)
        if goals.accuracy is not None:
            # A label that was not asked for every tag can't show that a whole answer is right.
            used = fit.evidence(scores, "", ~np.isnan(scores.labels).any(1), goals.accuracy)
            least = review_threshold(*self._answers(scores, used, fit.thresholds), goals.accuracy)
            fit.thresholds = replace(fit.thresholds, review=NEVER if "" in fit.missing else least)
        return fit

    def _answers(
        self, held: HeldOut, used: np.ndarray, thresholds: Thresholds
    ) -> tuple[np.ndarray, np.ndarray]:
        """The score of each answer, and whether it is right. A skipped sample's counts as wrong."""
        values, labels = held.values[used], held.labels[used]
        if held.skipped is not None:
            values, labels = np.r_[values, held.skipped], np.r_[labels, held.skipped * np.nan]
        answers = self.decide(scores := torch.tensor(values), thresholds)
        return self.confidence(scores, answers).numpy(), (answers.numpy() == labels).all(1)
