"""The contract of a few-shot method."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from farfield.core.errors import FarfieldError
from farfield.core.linear import unit_length
from farfield.core.methods import Method
from farfield.datasets.training_set import Head, InputKind, Representation, TrainingSet


class FittedEstimator(Protocol):
    """A fitted estimator in scikit-learn's manner, such as a k-NN."""

    def predict(self, features: np.ndarray, /) -> np.ndarray: ...


class FewShotMethod(Method):
    """The base class of a method that learns from a labeled source and a few target labels.

    A subclass sets these attributes, and defines `fit`.

    Attributes
    ----------
    name : str
        The method's name in tables and in params.yaml. Its file is `methods/<name>.py`.
    needs : tuple of str
        Which of "pixels", "features" and "distances" it can learn from, the preferred one first.
    needs_target_labels : bool
        False if it also runs when the target has no labels.
    Settings : subclass of `farfield.Settings`
        Its settings, with their types and defaults. Their values are in `self.settings`.

    Examples
    --------
    >>> import numpy as np, farfield
    >>> class Means(farfield.FewShotMethod):
    ...     name = "means"
    ...     def fit(self, data):
    ...         means = [data.features[data.labels == c].mean(0) for c in range(len(data.classes))]
    ...         return farfield.LinearProbe(np.array(means), np.zeros(len(means)))
    >>> features = np.tile(np.eye(2), (20, 1)) + np.random.default_rng(0).normal(0, 0.1, (40, 2))
    >>> domains = np.repeat(["studio", "street"], 20)
    >>> found = farfield.compare(features, ["cat", "dog"] * 20, domains, [Means()])
    >>> found.summary()["accuracy"].item()
    100.0
    """

    needs: ClassVar[tuple[InputKind, ...]] = ("features",)
    needs_target_labels: ClassVar[bool] = True
    reads_views: ClassVar[bool] = False  # If not, only the main view is computed for it.
    needs_groups: ClassVar[bool] = False  # whether it reads `data.groups` with no target label too
    folds: ClassVar[int] = 4  # in which `adapt` holds labels out, to measure and calibrate

    def fit(self, data: TrainingSet) -> Head | FittedEstimator:
        """Learn from `data`.

        Return a `LinearProbe`, or any estimator that was fitted on `data.features` and
        `data.labels`. An estimator is scored like any method, but can't be saved.
        """
        raise NotImplementedError


def fit_head(method: FewShotMethod, data: TrainingSet) -> Head:
    """What the method learns, in the form that can be scored."""
    fitted = method.fit(data)
    if isinstance(fitted, Head):
        return fitted
    if not hasattr(fitted, "predict"):
        raise FarfieldError(
            f"{method.name}: `fit` must return a LinearProbe or a fitted estimator, "
            f"not a {type(fitted).__name__}"
        )
    return EstimatorHead(fitted, len(data.classes))


def input_kind(method: FewShotMethod, samples: Representation) -> InputKind:
    """Whether the method gets pixels, features or distances."""
    needs = [method.needs] if isinstance(method.needs, str) else method.needs
    for kind in needs:
        if kind in samples.offers:
            return kind
    raise FarfieldError(
        f"{method.name} needs {' or '.join(needs)}, but gets only {' and '.join(samples.offers)}"
    )


@dataclass(frozen=True)
class EstimatorHead:
    """Scores by an estimator's probabilities, or else its decision values, or else its classes."""

    estimator: FittedEstimator
    classes: int

    def scores(self, samples: Representation, rows: np.ndarray) -> np.ndarray:
        features, estimator = unit_length(samples.features[rows]), self.estimator
        if hasattr(estimator, "predict_proba"):
            values = np.log(np.clip(estimator.predict_proba(features), 1e-9, None))
        elif hasattr(estimator, "decision_function"):
            values = np.asarray(estimator.decision_function(features))
            values = np.c_[-values, values] if values.ndim == 1 else values
        else:
            return 1.0 * (np.asarray(estimator.predict(features))[:, None] == range(self.classes))
        # An estimator has columns only for the classes that it has seen.
        seen = np.asarray(getattr(estimator, "classes_", range(values.shape[1])))
        if not np.isin(seen, range(self.classes)).all():
            raise FarfieldError("fit the estimator on the rows where `data.labels` is not -1")
        scores = np.full((len(rows), self.classes), values.min() - 1)
        scores[:, seen] = values
        return scores
