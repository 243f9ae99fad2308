"""Which target samples to label next."""

import warnings
from collections.abc import Collection

import numpy as np
import pandas as pd
from scipy.special import entr
from sklearn.cluster import KMeans

from farfield.adaptation.assessment import Assessment
from farfield.core.errors import FarfieldError
from farfield.core.linear import unit_length
from farfield.core.seeding import derive_seed, random_stream
from farfield.datasets.training_set import TrainingSet
from farfield.labels.label import CHECK, SAMPLE, TRAIN
from farfield.methods.auto import view_space
from farfield.shallow.neighbours import at_most

_MOST_CANDIDATES = 2000  # so that the desk suggests anew within a second


def suggest(
    found: Assessment, count: int | None, check: int, sample: int, passed: Collection[int] = ()
) -> pd.DataFrame:
    """As `Adaptation.to_label`. The rows that the user has `passed` over are not suggested."""
    if min(count or 0, check, sample) < 0:
        raise FarfieldError("to_label: the counts must not be negative")
    rows = found.predictions.index.to_numpy()
    taken = np.flatnonzero(np.isin(rows, [*found.labels, *passed]))
    drawn = found.next_drawn(check + sample, passed)
    picks = _picks(found, np.setdiff1d(np.arange(len(rows)), np.r_[taken, drawn]), count)
    purposes = [TRAIN] * len(picks) + ([CHECK] * check + [SAMPLE] * sample)[: len(drawn)]
    asked = found.predictions.iloc[np.r_[picks, drawn].astype(int)]
    return asked[["path"]].reset_index().assign(purpose=purposes)


def _picks(found: Assessment, candidates: np.ndarray, count: int | None) -> np.ndarray:
    data, likely = found.fitted.data, np.zeros(0, int)
    for name, missing in found.fitted.threshold_fit.missing.items():
        if name:  # About half of them will turn out to be of another class.
            scores = found.predictions[f"score_{name}"].to_numpy()
            likely = np.r_[likely, likely_members(scores, candidates, 2 * missing, data.seed)]
            candidates = np.setdiff1d(candidates, likely)
    size = 3 * len(data.classes) if count is None else max(0, count - len(likely))
    scores = found.predictions[[f"score_{name}" for name in data.classes]].to_numpy()
    # A model is sure of some of its errors too, so no sample's doubt counts as nothing.
    doubts = entr(scores).sum(1)
    doubts += 0.25 * doubts.mean()
    return np.r_[likely[:count], most_instructive(data, doubts, candidates, size)]


def likely_members(scores: np.ndarray, candidates: np.ndarray, size: int, seed: int) -> np.ndarray:
    """Candidates drawn with a chance that grows with their score for one class.

    The surest ones alone would make that class's threshold too high.
    """
    chances, rng = scores[candidates] + 1e-9, random_stream("likely", seed)
    return candidates[np.argsort(rng.exponential(size=len(candidates)) / chances)[:size]]


def most_instructive(
    data: TrainingSet, doubts: np.ndarray, candidates: np.ndarray, size: int
) -> np.ndarray:
    """The target's places nearest to k-means centres that lean toward doubt, weightiest first.

    This is CLUE (Prabhu et al., ICCV 2021): its picks are uncertain, typical and unlike each other.
    """
    if size == 0 or size >= len(candidates):
        return candidates[np.argsort(-doubts[candidates], kind="stable")][:size]
    candidates = at_most(candidates, max(_MOST_CANDIDATES, 2 * size), "candidates", data.seed)
    space = data.once(view_space, label_free=True)
    points = space.coordinates(data.rows[data.is_target][candidates])
    points, weights = unit_length(points - points.mean(0)), doubts[candidates] + 1e-6
    state = derive_seed("picks", data.seed) % 2**32
    means = KMeans(size, n_init=1, max_iter=30, random_state=state)
    with warnings.catch_warnings(action="ignore"):  # of copies, which leave a centre empty
        means.fit(points, sample_weight=weights)
    picked: list[int] = []
    for centre in means.cluster_centers_[np.argsort(-np.bincount(means.labels_, weights, size))]:
        closeness = points @ centre
        closeness[picked] = -np.inf
        picked.append(int(closeness.argmax()))
    return candidates[picked]
