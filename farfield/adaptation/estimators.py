"""`adapt` and `embed` as scikit-learn's estimators."""

import os
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from farfield.adaptation.adapting import adapt
from farfield.core.errors import FarfieldError
from farfield.datasets.class_names import cell_text, class_name
from farfield.datasets.inputs import open_inputs
from farfield.datasets.kinds import kind_of
from farfield.datasets.manifest import name_key
from farfield.datasets.preprocessor import Preprocessor
from farfield.features.choosing import embed_through


def _are_pictures(X: Any) -> bool:
    """Whether X holds files or images, and not features."""
    if getattr(X, "ndim", 1) == 2 or not hasattr(X, "__len__") or not len(X):
        return False
    first = next(iter(X))
    return isinstance(first, str) or hasattr(first, "__fspath__") or np.ndim(first) >= 2


class AdaptiveClassifier(ClassifierMixin, BaseEstimator):
    """`farfield.adapt` as a classifier, with domains marked as in skada.

    Parameters
    ----------
    method, backbone, shares, recall, seed, device
        As in `adapt`. A backbone serves only if X holds files or images, and not features.

    Attributes
    ----------
    classes_ : array
        In the type that they had in `y`.
    adaptation_ : Adaptation
        Its classes are their places in `classes_`, unless they are text.

    Examples
    --------
    >>> import numpy as np, farfield
    >>> source = np.tile(np.eye(2), (30, 1)) + np.random.default_rng(0).normal(0, 0.05, (60, 2))
    >>> X, y = np.r_[source, source + 0.3], np.r_[[4, 7] * 30, [-1] * 60]
    >>> fitted = farfield.AdaptiveClassifier().fit(X, y, sample_domain=np.repeat([1, -1], 60))
    >>> fitted.predict(X[60:64])
    array([4, 7, 4, 7])
    """

    __metadata_request__fit = {"sample_domain": True}

    def __init__(
        self, method: Any = "auto", backbone: Any = None, shares: Any = None, recall: Any = None,
        seed: int = 0, device: str = "auto",
    ) -> None:  # fmt: skip
        self.method, self.backbone, self.shares, self.recall = method, backbone, shares, recall
        self.seed, self.device = seed, device

    def fit(self, X: Any, y: Any, sample_domain: Any = None) -> Self:
        """`sample_domain` is negative for the target's rows, where -1 in `y` means no label.

        Without it, all rows are the source.
        """
        if y is None:
            raise FarfieldError("this estimator requires y to be passed, but the target y is None")
        X, y = self._checked(X, reset=True), column_or_1d(y, warn=True)
        in_target = np.zeros(len(X), bool) if sample_domain is None else np.ravel(sample_domain) < 0
        if not len(X) == len(y) == len(in_target):
            raise FarfieldError("X, y and sample_domain have inconsistent numbers of samples")
        known = ~(in_target & np.isin(list(map(cell_text, y)), ["-1", "-1.0", ""]))
        labels = np.array(y[known].tolist()) if y.dtype == object and not known.all() else y[known]
        check_classification_targets(labels)
        self.classes_ = np.unique(labels)
        if len(self.classes_) < 2:
            raise FarfieldError("two or more classes are needed, and y has only one class")
        names = np.full(len(y), "", object)
        names[known] = np.array(self._names())[np.searchsorted(self.classes_, labels)]
        source = (X[~in_target], names[~in_target]) if not in_target.all() else None
        # With no target, the source stands in for it, and there is no shift to undo.
        target, given = (X[in_target], names[in_target]) if in_target.any() else (X, names[:0])
        self.adaptation_ = adapt(
            source, target, {row: name for row, name in enumerate(given) if name}, self.method,
            self.backbone, self.seed, new_classes=self._names(), device=self.device,
            shares=self._renamed(self.shares), recall=self._renamed(self.recall),
        )  # fmt: skip
        return self

    def predict(self, X: Any, sample_domain: Any = None) -> np.ndarray:
        """The classes of samples of the target. `sample_domain` is taken for skada's sake."""
        said = self._answers(X)["class"]
        return self.classes_[pd.Index(self._names()).get_indexer(pd.Index(said))]

    def predict_proba(self, X: Any, sample_domain: Any = None) -> np.ndarray:
        answers = self._answers(X)
        return answers[[f"score_{name}" for name in self._names()]].to_numpy()

    def _answers(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self)
        return self.adaptation_.model.predict(self._checked(X, reset=False))

    def _checked(self, X: Any, reset: bool) -> Any:
        if not _are_pictures(X):
            return validate_data(self, X, reset=reset, dtype=np.float32)
        pictures = np.empty(len(X), object)
        for place, picture in enumerate(X):
            pictures[place] = picture
        return pictures

    def _names(self) -> list[str]:
        """A name for each class that no rule for tables' cells can change, such as that for -1."""
        texts = [str(name) for name in self.classes_]
        plain = all(text[:1].isalpha() and class_name(text) == text for text in texts)
        if plain and len(set(map(name_key, texts))) == len(texts):
            return texts
        return list(map(str, range(len(texts))))

    def _renamed(self, by_class: Any) -> Any:
        if not hasattr(by_class, "items"):
            return by_class
        names = dict(zip(self.classes_.tolist(), self._names(), strict=True))
        return {names.get(name, f"{name} (not in y)"): value for name, value in by_class.items()}


class Embedder(TransformerMixin, BaseEstimator):
    """`farfield.embed` as a transformer. Features pass through it.

    Fitting learns only how to read the images: their bands, and the range of deep ones.

    Parameters
    ----------
    backbone, weights, device
        As in `embed`.

    Examples
    --------
    >>> import numpy as np, farfield
    >>> farfield.Embedder("hog").fit_transform(np.zeros((3, 40, 60, 3), np.uint8)).shape
    (3, 900)
    """

    def __init__(self, backbone: Any = None, weights: Any = None, device: str = "auto") -> None:
        self.backbone, self.weights, self.device = backbone, weights, device

    def fit(self, X: Any, y: Any = None) -> Self:
        if not isinstance(X, str | os.PathLike) and not _are_pictures(X):
            validate_data(self, X)
        elif kind_of(X) == "images" and isinstance(items := open_inputs(X).items, list):
            self.preprocessor_ = Preprocessor.fit([items])
        return self

    def transform(self, X: Any) -> np.ndarray:
        if not isinstance(X, str | os.PathLike) and not _are_pictures(X):
            X = validate_data(self, X, reset=False, dtype=np.float32)
        preprocessor = getattr(self, "preprocessor_", None)
        return embed_through(preprocessor, X, self.backbone, self.device, self.weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
