"""Which target samples to label next."""

import math
from collections import Counter
from collections.abc import Collection

import numpy as np
import pandas as pd

from farfield.adaptation.assessment import Assessment
from farfield.core.errors import FarfieldError
from farfield.core.linear import unit_length
from farfield.core.seeding import random_stream
from farfield.datasets.training_set import UNLABELED, TrainingSet
from farfield.labels.label import TRAIN
from farfield.methods.auto import view_space
from farfield.shallow.design import most_informative
from farfield.shallow.neighbours import at_most
from farfield.trust.suspects import suspect_groups

# These two bound the time, so that the desk suggests anew within a second.
_MOST_CANDIDATES, _MOST_LABELED = 1500, 500
_MOST_AT_ONCE = 300  # picks from one sample of candidates
_OFFSET, _NOISE = 0.1, 0.2  # variances of the process, against 1 for the cosine's part
_ENOUGH_EXAMPLES = 10  # of a tag, after which it is no longer sought
_SUSPECT_GROUPS, _OF_A_GROUP = 3, 2


def suggest(
    found: Assessment, count: int | None, check: int, sample: int, passed: Collection[int] = ()
) -> pd.DataFrame:
    """As `Adaptation.to_label`. The rows that the user has `passed` over are not suggested."""
    if min(count or 0, check, sample) < 0:
        raise FarfieldError("to_label: the counts must not be negative")
    rows = found.predictions.index.to_numpy()
    taken = np.flatnonzero(np.isin(rows, [*found.labels, *found.skipped, *passed]))
    drawn = list(random := found.next_drawn(check, sample, passed))
    picks = _picks(found, np.setdiff1d(np.arange(len(rows)), np.r_[taken, drawn]), count)
    purposes = [TRAIN] * len(picks) + list(random.values())
    asked = found.predictions.iloc[np.r_[picks, drawn].astype(int)]
    return asked[["path"]].reset_index().assign(purpose=purposes)


def _picks(found: Assessment, candidates: np.ndarray, count: int | None) -> np.ndarray:
    data, task, likely = found.fitted.data, found.fitted.model.task, np.zeros(0, int)
    scores = found.predictions[[f"score_{name}" for name in data.classes]].to_numpy()
    usual = 3 * len(data.classes)
    # About half of a class's likely members will turn out to be of another.
    wanted = {name: 2 * more for name, more in found.fitted.threshold_fit.missing.items() if name}
    budget = (usual if count is None else count) // 2
    sought = _rare_tags(data, budget) if task.overlaps else dict.fromkeys(task.sought, budget)
    for name, size in {**sought, **wanted}.items():
        chances = task.chances(scores, data.classes.index(name))
        likely = np.r_[likely, likely_members(chances, candidates, size, data.seed)]
        candidates = np.setdiff1d(candidates, likely)
    size = usual if count is None else max(0, count - len(likely))
    typical = [each[:_OF_A_GROUP] for each in suspect_groups(data)[:_SUSPECT_GROUPS]]
    suspects = np.concatenate([likely[:0], *typical])
    suspects = suspects[np.isin(suspects, candidates)][: math.ceil(size / 3)]
    candidates, size = np.setdiff1d(candidates, suspects), size - len(suspects)
    planned = np.r_[suspects, likely[:count]]
    return np.r_[planned, most_instructive(data, scores, candidates, planned, size)]


def _rare_tags(data: TrainingSet, budget: int) -> dict[str, int]:
    """How many likely examples of each tag to ask for. Those with the fewest labels come first."""
    labeled = np.flatnonzero(data.is_target & (data.labels != UNLABELED))
    have, turns = (data.truth(labeled) == 1).sum(0), Counter[str]()
    order = random_stream("rare tags", data.seed, len(labeled)).permutation(len(have))
    for _ in range(budget):
        if have[rarest := order[have[order].argmin()]] >= _ENOUGH_EXAMPLES:
            break
        have[rarest] += 1
        turns[data.classes[rarest]] += 1
    return turns


def likely_members(scores: np.ndarray, candidates: np.ndarray, size: int, seed: int) -> np.ndarray:
    """Candidates drawn with a chance that grows with their score for one class.

    The surest ones alone would make that class's threshold too high.
    """
    chances, rng = scores[candidates] + 1e-9, random_stream("likely", seed)
    return candidates[np.argsort(rng.exponential(size=len(candidates)) / chances)[:size]]


def most_instructive(
    data: TrainingSet, scores: np.ndarray, candidates: np.ndarray, planned: np.ndarray, size: int
) -> np.ndarray:
    """The candidates whose labels say most about the rest, the most instructive first.

    All are places in the target. The `planned` ones count as labeled already.
    """
    space, rows = data.once(view_space, label_free=True), data.rows[data.is_target]
    labeled = np.flatnonzero(data.labels[data.is_target] != UNLABELED)
    size, picks = min(size, len(candidates)), np.zeros(0, int)
    # Today's doubts count as far as today's labels are among those that the next model will have.
    informed = len(labeled) / max(1, len(labeled) + size)
    needs = 1 - informed + informed * _doubts(scores)
    while len(picks) < size:
        pool = at_most(np.setdiff1d(candidates, picks), _MOST_CANDIDATES, "candidates", data.seed)
        known = at_most(np.r_[labeled, planned, picks], _MOST_LABELED, "labeled", data.seed)
        points = space.coordinates(rows[np.r_[pool, known]])
        points = unit_length(points - points.mean(0))
        cosines = points @ points.T
        # Samples that look alike share one weight, so a rare kind counts as much as a common one.
        alike = np.square(cosines[: len(pool)].clip(0)).sum(1).clip(1)
        more = min(size - len(picks), _MOST_AT_ONCE)
        chosen = most_informative(cosines + _OFFSET, needs[pool] / alike, _NOISE, more)
        picks = np.r_[picks, pool[chosen]]
    return picks


def _doubts(scores: np.ndarray) -> np.ndarray:
    """Each sample's chance of an error, over the size of its likely classes. The mean is 1."""
    doubts = (scores * (1 - scores)).sum(1) * (scores @ (1 / (1 + scores.sum(0)))) + 1e-12
    return doubts / doubts.mean()
