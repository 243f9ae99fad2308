"""What the large model teaches a small one, and which samples are kept from both to measure it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from sklearn.decomposition import PCA

from farfield.adaptation.assessment import Assessment
from farfield.core.linear import unit_length
from farfield.core.seeding import random_stream
from farfield.datasets.training_set import UNLABELED, TrainingSet
from farfield.labels.label import CHECK
from farfield.methods.bases.few_shot import fit_head
from farfield.networks.imitation import SHARPNESS

_MOST_HELD_LABELS = 300
_UNSEEN_SHARE, _FEWEST_UNSEEN, _MOST_UNSEEN = 0.1, 30, 300
_SHARPER = 2  # The small model learns the large one's answers more than its doubts.
_SURE = 5.0  # log-odds
_AXES = 64


@dataclass(frozen=True)
class Reserve:
    """The samples that the small network never trains on, as masks over the training set.

    A sample's near copies and its group stay out with it.
    """

    held: np.ndarray  # their labels reach only the last layer, which is measured fold by fold
    unseen: np.ndarray  # they reach nothing: the check labels, and some unlabeled samples

    @classmethod
    def of(cls, large: Assessment) -> "Reserve":
        data = large.fitted.data
        groups = large.groups[data.rows]
        checked = large.table["group"][large.table["purpose"] == CHECK]
        unseen = np.isin(groups, checked)
        labeled = data.is_target & (data.labels != UNLABELED)

        def taken(candidates: np.ndarray, among: np.ndarray, most: float) -> np.ndarray:
            """Whole groups of the candidates, with at most so many of the samples `among`."""
            own = pd.unique(groups[candidates])
            sizes, kept = np.bincount(groups[among], minlength=groups.max() + 1), []
            for group in own:
                if sizes[group] <= most:
                    kept.append(group)
                    most -= sizes[group]
            return np.isin(groups, kept)

        order = random_stream("reserve", data.seed).permutation(len(groups))
        held = np.zeros(len(groups), bool)
        if large.fitted.method.reads_views:  # Only such a method is quick to fit again.
            is_random = np.isin(order, data.random_labels)
            first = np.r_[order[is_random], order[~is_random]]
            most = min(labeled.sum() / 2, _MOST_HELD_LABELS)
            held = taken(first[(labeled & ~unseen)[first]], labeled, most)
        free = data.is_target & ~np.isin(groups, groups[labeled | unseen | ~data.is_target])
        count = np.clip(_UNSEEN_SHARE * data.is_target.sum(), _FEWEST_UNSEEN, _MOST_UNSEEN)
        return cls(held, unseen | taken(order[free[order]], free, min(count, free.sum() / 4)))

    @property
    def trains(self) -> np.ndarray:
        return ~self.held & ~self.unseen


def taught_scores(large: Assessment, hidden: np.ndarray) -> np.ndarray:
    """Each sample's label, or else its scores by a large model that lacks the `hidden` labels."""
    fitted, data = large.fitted, large.fitted.data
    labels = data.labels
    if fitted.method.reads_views:
        labels = np.where(hidden & data.is_target, UNLABELED, labels)
        logits = fit_head(fitted.method, data.relabeled(labels)).scores(data.samples, data.rows)
    else:
        logits = np.log(fitted.model.scores(data.samples.views, data.rows).clip(1e-9))
    if data.tags is not None:
        return _taught_odds(logits, data.relabeled(labels).truth(np.arange(len(labels))))
    scores = torch.tensor(_SHARPER * logits).softmax(1).numpy()
    known = labels != UNLABELED
    scores[known] = np.eye(len(data.classes))[labels[known]]
    return scores


def _taught_odds(logits: np.ndarray, tags: np.ndarray) -> np.ndarray:
    """Each tag's log-odds, on the scale of the small model's outputs. A label is a sure answer."""
    odds = np.where(np.isnan(tags), logits.clip(-_SURE, _SURE), (2 * tags - 1) * _SURE)
    return odds / SHARPNESS


def taught_features(data: TrainingSet, rows: np.ndarray) -> np.ndarray:
    """The main axes of the large model's weighted views. No label has a part in them."""
    parts = []
    for name, weight in data.samples.view_weights.items():
        view = unit_length(data.samples.views[name][rows])
        view = view - view.mean(0)
        parts.append(view * np.sqrt(weight / max(1e-12, np.square(view).sum(1).mean())))
    joined = np.hstack(parts)
    axes = PCA(min(_AXES, *joined.shape), svd_solver="randomized", random_state=data.seed)
    return unit_length(axes.fit_transform(joined))
