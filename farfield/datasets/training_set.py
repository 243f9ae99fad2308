"""What passes between a few-shot protocol and a method."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Protocol, TypeVar, runtime_checkable

import numpy as np
import pandas as pd

from farfield.core.linear import euclidean, unit_length
from farfield.datasets.roles import Labeled, Split

UNLABELED = -1
InputKind = Literal["pixels", "features", "distances"]
Views = dict[str, np.ndarray]  # by name: (samples, width)
Work = TypeVar("Work")


class Representation:
    """A data set's samples as pixels, features or distances. It knows no labels."""

    offers: tuple[InputKind, ...] = ("features", "distances")
    matrix_names: Sequence[str] = ("euclidean",)
    unit: bool = True  # whether distances are between features of unit length

    @property
    def features(self) -> np.ndarray:
        """(samples, width)."""
        raise NotImplementedError

    @property
    def views(self) -> Views:
        """All that is known of the samples. `features` is one of the views, or joins several."""
        return {"features": self.features}

    @property
    def view_weights(self) -> Mapping[str, float]:
        """How much each view counts, before anything is known of the task."""
        return dict.fromkeys(self.views, 1)

    @property
    def whole_views(self) -> Views:
        """The views that have a weight. Any others describe parts of a sample."""
        return {name: view for name, view in self.views.items() if name in self.view_weights}

    def points(self, rows: np.ndarray) -> np.ndarray:
        """The vectors between which distances are measured."""
        return unit_length(self.features[rows]) if self.unit else self.features[rows]

    def between(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """The distances (matrices, rows, others)."""
        distances = euclidean(self.points(rows), self.points(others))
        distances[np.intersect1d(rows, others, return_indices=True)[1:]] = 0
        return distances[None]

    def label(self, kind: str) -> str:
        """What result tables call this representation."""
        return kind


@runtime_checkable
class Head(Protocol):
    """What a method has learned, such as a `LinearProbe`, a network or a kernel expansion."""

    def scores(self, samples: Representation, rows: np.ndarray) -> np.ndarray:
        """(rows, classes), where higher is likelier."""


@dataclass(frozen=True)
class KnownScores:
    """A classifier of which only its scores of the known samples are at hand."""

    values: np.ndarray  # (samples, classes), with NaN for a sample that it has not scored

    def scores(self, samples: Representation, rows: np.ndarray) -> np.ndarray:
        return self.values[rows]


@dataclass
class TrainingSet:
    """All that a few-shot method may see: source samples first, then the target's.

    Attributes
    ----------
    classes : list of str
    labels : int array of shape (n,)
        Indices into `classes`, and -1 for a target sample whose label is not given.
    is_target : bool array of shape (n,)
    features : array of shape (n, width)
        Of unit length.
    distances : array of shape (matrices, n, n)
    seed : int
    rows : int array of shape (n,)
        Each sample's index in `samples`, the data set's representation.
    validation : Labeled
        Further labeled target samples, as `rows` of `samples` and their `labels`. They may choose
        a setting, but not train. There may be none.
    tables : dict of pandas.DataFrame
        Where `fit` may leave detail, such as training curves, for the experiment's result files.
    shares : array of shape (classes,), or None
        The target's class shares, if the user knows them.

    Examples
    --------
    >>> import numpy as np, farfield
    >>> class Peek(farfield.FewShotMethod):
    ...     name = "peek"
    ...     def fit(self, data):
    ...         print(data.features.shape, data.is_target.sum(), (data.labels == -1).sum())
    ...         return farfield.LinearProbe(np.eye(2), np.zeros(2))
    >>> features, domains = np.random.default_rng(0).random((40, 2)), np.repeat(["a", "b"], 20)
    >>> _ = farfield.compare(features, ["cat", "dog"] * 20, domains, [Peek()], source="a")
    (40, 2) 20 14
    """

    samples: Representation
    classes: list[str]
    rows: np.ndarray
    labels: np.ndarray
    is_target: np.ndarray
    validation: Labeled = Labeled(np.zeros(0, int), np.zeros(0, int))
    seed: int = 0
    name: str = ""  # of this run, for progress bars and checkpoints
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    shares: np.ndarray | None = None
    is_random: np.ndarray | None = None
    groups: np.ndarray | None = None  # by row of `samples`: a number that near copies share
    # With tags: (n, classes) of 1, 0, or NaN for unknown. `labels` then only groups the samples.
    tags: np.ndarray | None = None
    prelearned: Callable[[], Sequence[Head]] = tuple  # gives classifiers that needed no label
    _work: dict[Callable, Any] = field(default_factory=dict, init=False, repr=False)
    _label_free_work: dict[Callable, Any] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        self.rows, self.labels, self.is_target = map(
            _read_only, (self.rows, self.labels, self.is_target)
        )

    @classmethod
    def of(
        cls, samples: Representation, split: Split, seed: int = 0, name: str = ""
    ) -> "TrainingSet":
        """Build from a split. The unlabeled rows are sorted, so that their order tells no label."""
        known = split.labeled("source").join(split.labeled("labeled"))
        unlabeled = split.rows("test", "unlabeled")
        rows = np.r_[known.rows, unlabeled]
        labels = np.r_[known.labels, np.full(len(unlabeled), UNLABELED)]
        is_target = np.arange(len(rows)) >= len(split.part("source"))
        return cls(
            samples, split.classes, rows, labels, is_target, split.labeled("validation"), seed, name
        )

    def once(self, work: Callable[["TrainingSet"], Work], label_free: bool = False) -> Work:
        """`work(self)`, computed once for all methods.

        Work that is `label_free` reads no target label, and also serves the `relabeled` copies.
        """
        done = self._label_free_work if label_free else self._work
        if work not in done:
            done[work] = work(self)
        return done[work]

    def relabeled(self, labels: np.ndarray) -> "TrainingSet":
        """The same samples and classes, with other labels in the target."""
        copy = replace(self, labels=labels, tables={})
        copy._label_free_work = self._label_free_work
        return copy

    def pick(self, places: np.ndarray) -> "TrainingSet":
        chosen = {name: getattr(self, name)[places] for name in ("rows", "labels", "is_target")}
        tags = None if self.tags is None else self.tags[places]
        return replace(self, **chosen, is_random=None, tags=tags)

    def truth(self, places: np.ndarray) -> np.ndarray:
        """These samples' `labels` or, if there are any, their `tags`."""
        if self.tags is None:
            return self.labels[places]
        return np.where(self.labels[places, None] == UNLABELED, np.nan, self.tags[places])

    @property
    def features(self) -> np.ndarray:
        return self.once(_unit_features, label_free=True)

    @cached_property
    def distances(self) -> np.ndarray:
        return _read_only(self.samples.between(self.rows, self.rows))

    @property
    def random_labels(self) -> np.ndarray:
        """The places of the labeled target samples that were drawn at random."""
        drawn = False if self.is_random is None else self.is_random
        return np.flatnonzero(drawn & (self.labels != UNLABELED))

    def labeled_rows(self, in_target: bool) -> Labeled:
        """The labeled samples of one domain, as rows of `samples`."""
        chosen = (self.labels != UNLABELED) & (self.is_target == in_target)
        return Labeled(self.rows[chosen], self.labels[chosen])


def _unit_features(data: TrainingSet) -> np.ndarray:
    return _read_only(unit_length(data.samples.features[data.rows]))


def _read_only(array: np.ndarray) -> np.ndarray:
    """All methods of a comparison get the same arrays, so none may change them."""
    view = array.view()
    view.flags.writeable = False
    return view
