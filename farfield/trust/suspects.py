"""Groups of target samples that resemble each other, but no class of the source.

A group's mean has little of its members' noise, so it shows an unknown class that no single member
would. A known class that the new domain has changed a lot looks the same, and only a label can tell
the two apart. So a group is shown to be named, and is not flagged.
"""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from farfield.core.linear import unit_length
from farfield.datasets.training_set import UNLABELED, TrainingSet
from farfield.shallow.neighbours import at_most, nearest
from farfield.shallow.regression import one_hot
from farfield.shallow.shift import domain_offset

MOST_SHOWN = 24  # of a group. Its typical members are the safest to name at once.
_FEWEST_SAMPLES, _MOST_CLUSTERED = 50, 1500
_ALIKE = 0.15  # Two clusters merge if their members' mean cosine is at least this.
_FEWEST_MEMBERS, _SMALLEST_SHARE, _LARGEST_SHARE = 5, 0.005, 0.5
_RECOGNISED = 0.35  # the cosine from which a cluster plainly is a class of the source
_SUSPECT = 0.5  # of a recognised cluster's cosine


def suspect_groups(data: TrainingSet) -> list[np.ndarray]:
    """Each group's places in the target, the most typical first. The plainest group leads.

    A group in which any sample has a label is no longer suspect.
    """
    if data.tags is not None:  # A sample may have none of the tags, so no group stands out.
        return []
    labeled = data.labels[data.is_target] != UNLABELED
    return [each for each in data.once(_unmatched, label_free=True) if not labeled[each].any()]


def _unmatched(data: TrainingSet) -> list[np.ndarray]:
    source, target = data.features[~data.is_target], data.features[data.is_target]
    present, labels = np.unique(data.labels[~data.is_target], return_inverse=True)
    if len(present) < 2 or len(target) < _FEWEST_SAMPLES:
        return []
    centre = source.mean(0)
    classes = unit_length(one_hot(labels, len(present)).T @ unit_length(source - centre))
    points = unit_length(target - centre - domain_offset(data, own_shares=1))
    clusters = _clusters(points, data.seed)
    if not clusters:
        return []
    means = unit_length(np.array([points[each].mean(0) for each in clusters]))
    cosines, sizes = means @ classes.T, np.array([len(each) for each in clusters])
    # The measure is the best cluster of the nearest class, or of a usual class if that is lower.
    best = cosines.max(0)
    expected = np.minimum(best[cosines.argmax(1)], np.median(best))
    match = cosines.max(1) / expected.clip(_RECOGNISED)
    suspect = (expected >= _RECOGNISED) & (match < _SUSPECT)
    suspect &= sizes <= _LARGEST_SHARE * len(points)
    return [
        clusters[each][np.argsort(-points[clusters[each]] @ means[each], kind="stable")]
        for each in np.argsort(sizes * (match - 1), kind="stable")
        if suspect[each]
    ]


def _clusters(points: np.ndarray, seed: int) -> list[np.ndarray]:
    """Average linkage on a sample, which the other points join. Tiny clusters are left out."""
    some = points[at_most(np.arange(len(points)), _MOST_CLUSTERED, "suspects", seed)]
    distances = squareform(1 - some @ some.T, checks=False).clip(0)
    numbers = fcluster(linkage(distances, "average"), 1 - _ALIKE, "distance")
    if len(some) < len(points):
        numbers = numbers[nearest(points, some, 1)[1][:, 0]]
    large = np.bincount(numbers) >= max(_FEWEST_MEMBERS, _SMALLEST_SHARE * len(points))
    return [np.flatnonzero(numbers == each) for each in np.flatnonzero(large)]
