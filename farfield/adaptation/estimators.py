"""`adapt` and `embed` as scikit-learn's estimators."""

import os
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from scipy.special import logit
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from farfield.adaptation.adapting import adapt
from farfield.core.errors import FarfieldError
from farfield.datasets.class_names import cell_text, class_name
from farfield.datasets.inputs import open_inputs
from farfield.datasets.kinds import kind_of
from farfield.datasets.manifest import name_key
from farfield.datasets.preprocessor import Preprocessor
from farfield.datasets.tag_cells import MEANS_NO_TAGS, is_list
from farfield.datasets.tags import SEPARATOR, join_asked, join_tags, tag_matrix
from farfield.features.choosing import embed_through


def _are_pictures(X: Any) -> bool:
    """Whether X holds files or images, and not features."""
    if getattr(X, "ndim", 1) == 2 or not hasattr(X, "__len__") or not len(X):
        return False
    first = next(iter(X))
    return isinstance(first, str) or hasattr(first, "__fspath__") or np.ndim(first) >= 2


def _as_array(y: Any) -> np.ndarray:
    if isinstance(y, list | tuple | pd.Series) and any(map(is_list, y)):
        y = list(y)
        if len(set(map(np.shape, y))) > 1 or isinstance(y[0], set | frozenset):
            raise FarfieldError(
                "y holds lists of tags: make a column for each tag with MultiLabelBinarizer"
            )
    values = np.asarray(y.toarray() if issparse(y) else y)
    if values.dtype != object or values.ndim != 2 or values.shape[1] < 2:
        return values
    # A DataFrame's columns may differ in type, or hold pandas' NA.
    return np.array(np.where(pd.isna(values), -1, values).tolist())


class AdaptiveClassifier(ClassifierMixin, BaseEstimator):
    """`farfield.adapt` as a classifier, with domains marked as in skada.

    Parameters
    ----------
    method, backbone, shares, recall, seed, device
        As in `adapt`. The backbone is used only if X holds files or images.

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

        Without it, all rows are the source. For tags, `y` has a column of 1 and 0 for each, and -1
        means unknown. A DataFrame's columns name them.
        """
        if y is None:
            raise FarfieldError("this estimator requires y to be passed, but the target y is None")
        X, given = self._checked(X, reset=True), y
        y = _as_array(y)
        has_tags = y.ndim == 2 and y.shape[1] > 1
        y = y if has_tags else column_or_1d(given, warn=True)
        in_target = np.zeros(len(X), bool) if sample_domain is None else np.ravel(sample_domain) < 0
        if not len(X) == len(y) == len(in_target):
            raise FarfieldError("X, y and sample_domain have inconsistent numbers of samples")
        self._tag_type = y.dtype if has_tags else None
        table = (
            self._tags(y, getattr(given, "columns", None))
            if has_tags
            else self._classes(y, in_target)
        )
        source = None
        if not in_target.all():
            own = table[~in_target]
            source = replace(open_inputs(X[~in_target]), classes=list(own.iloc[:, 0]))
            if has_tags:
                names, asked = self._names(), list(own["asked"])
                source = replace(source, asked=asked, tags=names, lists_tags=True)
        # With no target, the source stands in for it, and there is no shift to undo.
        target, labels = X[in_target] if in_target.any() else X, table[in_target]
        labels = labels.assign(row=range(len(labels)))[labels.iloc[:, 0] != ""]
        self.adaptation_ = adapt(
            source, target, labels, self.method, self.backbone, self.seed,
            new_classes=self._names(), device=self.device, tags=has_tags,
            shares=self._renamed(self.shares), recall=self._renamed(self.recall),
        )  # fmt: skip
        return self

    def _classes(self, y: np.ndarray, in_target: np.ndarray) -> pd.DataFrame:
        known = ~(in_target & np.isin(list(map(cell_text, y)), ["-1", "-1.0", ""]))
        labels = np.array(y[known].tolist()) if y.dtype == object and not known.all() else y[known]
        check_classification_targets(labels)
        self.classes_ = np.unique(labels)
        if len(self.classes_) < 2:
            raise FarfieldError("two or more classes are needed, and y has only one class")
        names = np.full(len(y), "", object)
        names[known] = np.array(self._names())[np.searchsorted(self.classes_, labels)]
        return pd.DataFrame({"class": names})

    def _tags(self, y: np.ndarray, columns: pd.Index | None) -> pd.DataFrame:
        if not (np.isin(y, (-1, 0, 1)) | pd.isna(y)).all():
            raise FarfieldError("a 2-D y has a column for each tag, with 1, 0, or -1 for unknown")
        if (y == -1).any() and (y == 1).any() and not (y == 0).any():
            raise FarfieldError("y has no 0, and -1 means unknown: write 0 for an absent tag")
        self.classes_ = np.arange(y.shape[1]) if columns is None else np.array(columns)
        names, known = np.array(self._names()), np.isin(y, (0, 1))
        tags = [join_tags(names[row == 1]) for row in y]
        asked = [join_asked(list(names[row])) for row in known]
        return pd.DataFrame({"tags": np.where(known.any(1), tags, ""), "asked": asked})

    def predict(self, X: Any, sample_domain: Any = None) -> np.ndarray:
        """The classes of samples of the target. `sample_domain` is ignored."""
        answers = self._answers(X)
        if self._tag_type is not None:
            return tag_matrix(answers["tags"], self._names()).astype(self._tag_type)
        return self.classes_[pd.Index(self._names()).get_indexer(pd.Index(answers["class"]))]

    def predict_proba(self, X: Any, sample_domain: Any = None) -> np.ndarray:
        answers = self._answers(X)
        return answers[[f"score_{name}" for name in self._names()]].to_numpy()

    # scikit-learn's scorers take two columns of `predict_proba` for two classes, and drop one.
    @available_if(lambda self: getattr(self, "_tag_type", None) is not None)
    def decision_function(self, X: Any, sample_domain: Any = None) -> np.ndarray:
        """Each tag's log-odds. A model of classes has no such method."""
        return logit(self.predict_proba(X).astype(float).clip(1e-15, 1 - 1e-15))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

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
        if self._tag_type is not None:
            plain &= not any(SEPARATOR in text or name_key(text) in MEANS_NO_TAGS for text in texts)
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

    Fitting learns only how to read the images: their bands, and their range of values.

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
