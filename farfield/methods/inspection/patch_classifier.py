"""Learning which patches matter, from samples that are only known to hold a defect somewhere."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from farfield.methods.inspection.detector import FLAW, Patches, peak

_FOLDS = 4
_RIDGE = 0.01  # as a share of the good patches' whole variance
_DISTANCES_SHARE = 0.02  # of that variance, to which each distance is scaled


@dataclass(frozen=True)
class Scoring:
    """A linear score of patches, in units of the deviation among good samples' peaks."""

    slopes: Tensor
    offset: Tensor
    held_out: Tensor  # the good samples' peaks, each from a classifier that has not seen it


def joined_scoring(
    good: Patches, defects: Patches, good_groups: np.ndarray, defect_groups: np.ndarray
) -> Scoring:
    """Novelty plus the classifier, which counts as far as it finds defects that it has not seen."""
    depths, features = good.distances.shape[2], good.features
    slopes = torch.cat([torch.zeros(features.shape[2] - depths), torch.ones(depths)])
    values = good.novelty
    if len(defect_groups) and len(set(good_groups)) > 1:
        own, of_good, of_defects = _cross_fitted(good, defects, good_groups, defect_groups)
        by_novelty = _standardised(peak(defects.novelty), peak(values))
        by_classifier = _standardised(peak(of_defects), peak(of_good))
        weight = (
            _trust(by_novelty, by_classifier) * _deviation(peak(values)) / _deviation(peak(of_good))
        )
        slopes, values = slopes + weight * own, values + weight * of_good
    peaks = peak(values)
    scale = _deviation(peaks)
    return Scoring(slopes / scale, -peaks.mean() / scale, (peaks - peaks.mean()) / scale)


def _trust(by_novelty: Tensor, by_classifier: Tensor) -> float:
    """The classifier's weight, from how far held-out defects stand out by each score.

    Two independent scores are best weighed by how far each moves. The classifier gets half as
    much again, since it reads the distances too. Few defects show little, so the weight starts low.
    """
    count = len(by_novelty)
    ratio = by_classifier.median().clamp_min(0) / by_novelty.median().clamp_min(0.5)
    return min(4, 1.5 * float(ratio)) * count / (count + 4)


def _deviation(peaks: Tensor) -> Tensor:
    return peaks.std().clamp_min(1e-2 * peaks.abs().mean() + 1e-6)


def _standardised(peaks: Tensor, of_good: Tensor) -> Tensor:
    return (peaks - of_good.mean()) / _deviation(of_good)


def _cross_fitted(
    good: Patches, defects: Patches, good_groups: np.ndarray, defect_groups: np.ndarray
) -> tuple[Tensor, Tensor, Tensor]:
    """The slopes from all the samples, and each sample's patch scores from the other folds'.

    The slopes are the mean of the folds', so that a new sample's score has the same scale.
    """
    depths, features = good.distances.shape[2], good.features
    variances = features.flatten(0, 1).var(0) + 1e-12
    scales = torch.ones(len(variances))
    scales[-depths:] = (_DISTANCES_SHARE * variances[:-depths].sum() / variances[-depths:]).sqrt()
    centre = features.mean((0, 1))
    negatives, bags = (features - centre) * scales, (defects.features - centre) * scales
    count = min(_FOLDS, len(set(good_groups)))
    good_folds, defect_folds = (
        torch.tensor(pd.factorize(groups)[0] % count) for groups in (good_groups, defect_groups)
    )
    of_good, of_defects = torch.zeros(negatives.shape[:2]), torch.zeros(bags.shape[:2])
    parts = [negatives[good_folds == fold].flatten(0, 1) for fold in range(count)]
    products = [part.T @ part for part in parts]
    ridge = _RIDGE * variances[:-depths].sum() * torch.eye(len(variances))
    all_slopes, has_mates = [], len(set(defect_groups)) > 1
    for fold in range(count):
        size = sum(map(len, parts)) - len(parts[fold])
        mean = (negatives.sum((0, 1)) - parts[fold].sum(0)) / size
        covariance = (sum(products) - products[fold]) / size - mean[:, None] * mean
        taught = (defect_folds != fold) | (not has_mates)
        slopes = _discriminant(bags[taught] - mean, defects.novelty[taught], covariance + ridge)
        of_good[good_folds == fold] = negatives[good_folds == fold] @ slopes
        of_defects[~taught] = bags[~taught] @ slopes
        all_slopes.append(slopes * scales)
    slopes = torch.stack(all_slopes).mean(0)
    return slopes, of_good + centre @ slopes, of_defects + centre @ slopes


def _discriminant(bags: Tensor, ranking: Tensor, covariance: Tensor) -> Tensor:
    """Fisher's direction from the good patches to each defect's most suspect ones.

    Those are first the most novel patches, and then ever fewer that the direction itself prefers.
    """
    for count in (4 * FLAW, 2 * FLAW, FLAW):
        best = ranking.topk(min(count, ranking.shape[1])).indices
        positives = bags[torch.arange(len(bags))[:, None], best].flatten(0, 1)
        spread = positives - (mean := positives.mean(0))
        slopes = torch.linalg.solve(covariance + spread.T @ spread / len(spread), mean)
        slopes = slopes / (slopes @ covariance @ slopes).sqrt().clamp_min(1e-12)
        ranking = bags @ slopes
    return slopes
