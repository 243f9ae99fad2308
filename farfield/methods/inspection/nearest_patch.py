"""The method for good samples and a few defects: distances to good patches, and a classifier."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from farfield.core.errors import FarfieldError
from farfield.core.settings import Section, Share
from farfield.datasets.training_set import TrainingSet
from farfield.features.odd_patches import POINTS
from farfield.methods.bases.few_shot import FewShotMethod
from farfield.methods.inspection.detector import FLAW, Detector, Patches, peak
from farfield.methods.inspection.patch_classifier import Scoring, joined_scoring
from farfield.networks.patch_bank import PatchBank
from farfield.shallow.neighbours import at_most, at_most_each
from farfield.shallow.outliers import (
    alarm_threshold,
    good_samples_needed,
    likely_inliers,
    plain_outliers,
)

_MOST_GOOD, _MOST_OF_A_KIND = 400, 100  # samples that set the threshold and teach the classifier
_MOST_PATCHES = 4096  # in the head's own bank


@dataclass(frozen=True)
class Calibration:
    """What the threshold for false alarms rests on."""

    rows: np.ndarray  # the good samples
    labeled: int  # how many of them are known to be good
    is_shifted: bool  # whether the source's good samples can't stand for the target's
    suspects: np.ndarray  # the rows that are labeled good, but plainly are not


class NearestPatch(FewShotMethod):
    """Ours: each patch's distance to the nearest good one, joined by a classifier of patches."""

    name = "auto"
    needs_target_labels = False
    reads_views = True
    needs_groups = True

    class Settings(Section):
        false_alarms: Share = 0.05
        foreign: bool = False  # whether the source's good images are of another domain

    def fit(self, data: TrainingSet) -> Detector:
        """Class 0 is the normal one, and the last is `anomalous`."""
        bank, calibration = data.once(self.calibration)
        views, groups = data.samples.views, _groups(data)
        places = np.flatnonzero(data.labels > 0)
        places = places[at_most_each(data.labels[places], _MOST_OF_A_KIND, data.seed)]
        good, defects = (
            Patches.at(views, rows, bank) for rows in (calibration.rows, data.rows[places])
        )
        own_groups = groups[data.rows[places]]
        scoring = joined_scoring(good, defects, groups[calibration.rows], own_groups)
        scoring = _with_threshold(scoring, self.settings.false_alarms)
        flaws = _flaws(defects, scoring)
        numbers = np.repeat(data.labels[places], flaws.points.shape[1])
        return Detector(
            scoring.slopes.numpy(),
            scoring.offset.numpy(),
            flaws.points.flatten(0, 1).numpy(),
            numbers == np.arange(1, len(data.classes) - 1)[:, None],
            np.array(_unnamed(flaws, data.labels[places], own_groups), np.float32),
            bank,
        )

    def calibration(self, data: TrainingSet) -> tuple[PatchBank | None, Calibration]:
        """The head's bank, and the good samples whose held-out scores stand for the target's."""
        from scipy import stats  # `farfield predict` starts sooner without SciPy.

        views, is_good = data.samples.views, data.labels == 0
        if is_good.sum() < 2:
            raise FarfieldError("normal: two or more good samples are needed")
        is_suspect = _suspects(data, is_good)
        is_good &= ~is_suspect
        bank = _bank(data, is_good)

        def some(chosen: np.ndarray) -> np.ndarray:
            return at_most(data.rows[chosen], max(_MOST_GOOD, 2 * needed), "good", data.seed)

        def scores(rows: np.ndarray) -> np.ndarray:
            return peak(Patches.at(views, rows, bank).novelty).numpy()

        needed = good_samples_needed(self.settings.false_alarms)
        in_source, in_target = is_good & ~data.is_target, is_good & data.is_target
        # Suggested samples are the odd ones, and would make the threshold too high.
        is_random = in_target & np.isin(np.arange(len(is_good)), data.random_labels)
        is_shifted = self.settings.foreign
        if in_source.any() and is_random.any() and not is_shifted:
            test = stats.mannwhitneyu(
                scores(some(is_random)), scores(some(in_source)), True, "greater"
            )
            is_shifted = bool(test.pvalue < 0.01)
        choices = (is_random, in_target) if is_shifted else (in_source | is_random, is_good)
        rows = some(next((each for each in choices if each.sum() >= needed), choices[-1]))
        unknown = some(data.is_target & (data.labels < 0))
        if (labeled := len(rows)) < needed and is_shifted and len(unknown) > 1:
            rows = np.r_[rows, unknown[likely_inliers(scores(unknown))]]
        rows = rows if len(rows) > 1 else some(is_good)
        return bank, Calibration(rows, labeled, is_shifted, data.rows[is_suspect])


def _groups(data: TrainingSet) -> np.ndarray:
    return np.arange(len(data.samples.features)) if data.groups is None else data.groups


def _bank(data: TrainingSet, is_good: np.ndarray) -> PatchBank | None:
    """Of the good samples that the featurizer's bank may lack. Each gives its oddest patches."""
    views = data.samples.views
    rows = data.rows[is_good & data.is_target if POINTS in views else is_good]
    if not len(rows := at_most(rows, _MOST_PATCHES, "bank", data.seed)):
        return None
    patches = Patches.at(views, rows)
    points = patches.points[:, : _MOST_PATCHES // len(rows)].numpy()
    return PatchBank.of(list(points), patches.signatures.numpy(), _groups(data)[rows])


def _suspects(data: TrainingSet, is_good: np.ndarray) -> np.ndarray:
    """Each domain's good samples are judged among themselves."""
    views, found = data.samples.views, np.zeros(len(is_good), bool)
    bank = None if POINTS in views else _bank(data, is_good)
    for among in (is_good & data.is_target, is_good & ~data.is_target):
        found[among] = plain_outliers(
            peak(Patches.at(views, data.rows[among], bank).novelty).numpy()
        )
    return found


def _with_threshold(scoring: Scoring, share: float) -> Scoring:
    """The margin keeps rounding from deciding for the very sample that sets the threshold."""
    threshold = alarm_threshold(scoring.held_out.numpy(), share) + 0.01
    return replace(scoring, offset=scoring.offset - threshold)


def _flaws(defects: Patches, scoring: Scoring) -> Patches:
    """Only each defect's most suspect patches."""
    values: Tensor = defects.features @ scoring.slopes
    best = values.topk(min(FLAW, values.shape[1])).indices
    own = torch.arange(len(best))[:, None]
    return defects._replace(
        points=defects.points[own, best], distances=defects.distances[own, best]
    )


def _unnamed(flaws: Patches, labels: np.ndarray, groups: np.ndarray) -> float:
    """A defect is of a kind if it is nearer to one of that kind than to what is good.

    The limit is lower where the labeled defects show that a kind is more varied than that.
    """
    are_mates = (labels[:, None] == labels) & (groups[:, None] != groups)
    if not are_mates.any():
        return 0.0
    alike = flaws.resemblance(flaws.points.flatten(0, 1)).unflatten(2, (len(labels), -1)).amax(3)
    alike = alike.masked_fill(torch.tensor(~are_mates)[:, None], -torch.inf).amax(2).mean(1)
    return min(0.0, float(alike[are_mates.any(1)].quantile(0.25)))
