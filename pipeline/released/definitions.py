"""The released library's names that the present one has no use for, on top of the present one."""

from abc import ABCMeta
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from farfield.clda.tasks import FewShot, SourcePlusTarget
from farfield.core.errors import check_choice
from farfield.core.linear import LinearProbe
from farfield.core.methods import find_method
from farfield.core.settings import Clda, Recipe, Solver, Udg
from farfield.datasets.inputs import content_keys
from farfield.datasets.roles import Labeled, Split
from farfield.datasets.training_set import Representation, TrainingSet
from farfield.experiments.few_shot import fit_and_score, gather_tables
from farfield.features.representations import Features
from farfield.kernels.alignment import score_each_kernel
from farfield.kernels.estimator import KernelClassifier
from farfield.kernels.problem import Problem
from farfield.methods.mean_teacher import TeacherConsistency
from farfield.models.features import FeatureModel
from farfield.networks.classifiers import Classifier
from farfield.networks.devices import CPU
from farfield.networks.encoders import Encoder
from farfield.networks.kept_features import Reader, kept_features
from farfield.networks.training import Runtime, train
from farfield.shallow import probe, regression
from farfield.udg import pretrain as udg

Pretraining = Literal["moco", "adco", "darling", "farfield"]
PRETRAINING_METHODS = get_args(Pretraining)
Baseline = Literal["random", "erm", "hog"]
Adaptation = Literal[
    "s_plus_t", "ent", "mme", "clda", "clda_cosine", "clda_softmax", "clda_clusters",
    "clda_instances", "farfield",
]  # fmt: skip
KernelMethod = Literal["svm_t", "svm_at", "fr", "asvm", "mkl", "dtsvm", "amkl", "farfield"]
KERNEL_METHODS = list(get_args(KernelMethod))
Distances = Callable[[np.ndarray], np.ndarray]


class SelfTraining(TeacherConsistency):
    def prepare(self) -> None:
        self.settings = self.settings.farfield
        super().prepare()


METHODS: dict[str, Any] = {
    name: (method.task, method.fixed)
    for name in get_args(Adaptation)
    for method in [find_method("clda", name)]
} | {"farfield": (SelfTraining, {})}
BASELINES = {name: type(find_method("amkl", name).estimator()) for name in KERNEL_METHODS[:4]}


def make_few_shot_task(
    method: str, start: Encoder | None, data: FewShot, recipe: Recipe, settings: Clda, seed: int,
    runtime: Runtime,
) -> SourcePlusTarget:  # fmt: skip
    check_choice("few-shot method", method, METHODS)
    found = find_method("clda", method, {"clda": settings.model_dump()})
    return found.make_task(start, data, recipe, seed, runtime)


def adapt(
    method: str, start: Encoder | None, data: FewShot, recipe: Recipe, settings: Clda, seed: int,
    runtime: Runtime, name: str = "adapting",
) -> tuple[Any, Any]:  # fmt: skip
    task = make_few_shot_task(method, start, data, recipe, settings, seed, runtime)
    return task.classifier, train(task, recipe.adapt, name)


def _pretraining(method: str, settings: Udg) -> udg.PretrainingMethod:
    check_choice("pretraining method", method, PRETRAINING_METHODS)
    return find_method("udg", method, {"udg": settings.model_dump()})


def make_pretraining_task(
    method: str, encoder: Encoder, data: udg.Unlabeled, recipe: Recipe, tau: float, settings: Udg,
    seed: int, runtime: Runtime, name: str = "",
) -> Any:  # fmt: skip
    run = udg.Pretraining(data, recipe, tau, seed, runtime, name)
    return _pretraining(method, settings).make_task(encoder, run)


def pretrain(
    method: str, start: Encoder, data: udg.Unlabeled, recipe: Recipe, tau: float, settings: Udg,
    seed: int, runtime: Runtime, name: str = "pretraining",
) -> tuple[Encoder, Any]:  # fmt: skip
    run = udg.Pretraining(data, recipe, tau, seed, runtime, name)
    return _pretraining(method, settings).pretrain(start, run)


def _kernel_method(method: str, settings: Solver) -> Any:
    check_choice("kernel method", method, KERNEL_METHODS)
    return find_method("amkl", method, {"amkl": settings.model_dump()})


def make_estimator(method: str, settings: Solver) -> KernelClassifier:
    return _kernel_method(method, settings).estimator()


@dataclass(frozen=True)
class Comparison:
    tables: dict[str, pd.DataFrame]
    expansions: dict[str, Any]
    decisions: dict[str, np.ndarray]


class _Among(Representation):
    """Asks `distances` once, for the rows that the methods see."""

    offers = ("distances",)

    def __init__(self, distances: Distances, split: Split, names: Sequence[str] = ()) -> None:
        self.data, self.matrix_names = TrainingSet.of(self, split), names
        self.places, self.matrices = pd.Index(self.data.rows), distances(self.data.rows)

    def between(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        return self.matrices[
            :, self.places.get_indexer(rows)[:, None], self.places.get_indexer(others)
        ]


def euclidean_among(features: np.ndarray, rows: np.ndarray) -> np.ndarray:
    places = np.arange(len(rows))
    return Features(features[rows], unit=False).between(places, places)


def pose_problem(distances: Distances, split: Split) -> tuple[Problem, np.ndarray, np.ndarray]:
    among = _Among(distances, split)
    problem = Problem(among.matrices, among.data.labels, among.data.is_target)
    return problem, among.data.rows, among.places.get_indexer(split.labeled("test").rows)


def compare(
    distances: Distances, split: Split, methods: Sequence[str], settings: Solver,
    matrix_names: Sequence[str] = ("euclidean",),
) -> Comparison:  # fmt: skip
    split = Split(split.table[split.table["role"] != "validation"])
    chosen = [_kernel_method(method, settings) for method in methods]
    found = fit_and_score(chosen, _Among(distances, split, matrix_names), split, {})
    tables = {name: pd.DataFrame() for name in ("scores", "precisions", "weights", "objectives")}
    tables |= gather_tables(outcome.tables for outcome in found.values())
    tables["scores"] = tables["scores"].reindex(columns=["method", "map", "accuracy"])
    tables["precisions"] = tables["precisions"].drop(columns="recall", errors="ignore")
    heads = {name: outcome.head for name, outcome in found.items()}
    return Comparison(tables, heads, {name: outcome.values for name, outcome in found.items()})


def compare_kernels(
    distances: Distances, split: Split, names: Sequence[str], C: float
) -> pd.DataFrame:
    return score_each_kernel(_Among(distances, split).data, split.labeled("test"), C, names)


def colour_of(method: str) -> str:
    groups = {
        "#d1495b": "farfield", "#00689d": "darling clda amkl", "#4fb0c6": "moco dtsvm clda_cosine",
        "#7a5195": "adco frozen mkl clda_clusters", "#e69f00": "hog ent fr", "#4d5560": "svm_at",
        "#3f8f5b": "erm mme asvm", "#8d96a3": "random s_plus_t svm_t",
    }  # fmt: skip
    return next((colour for colour, names in groups.items() if method in names.split()), "#8c564b")


def embed_once(encoder: Encoder, images: np.ndarray, device: Any, cache: Path) -> np.ndarray:
    reader, rows = Reader(np.asarray, [], 256), list(images)
    return kept_features(encoder, reader, rows, content_keys(rows), device, cache)[0]


def verdict(question: str, summary: pd.DataFrame, value: str, unit: str) -> str:
    """Who leads in `summary`, and whether the margin exceeds the two leaders' spreads together."""
    first, *others = summary.sort_values(value, ascending=False, kind="stable").to_dict("records")
    opening = f"{question}: {first['method']} reaches {first[value]:.1f}{unit}"
    if not others:
        return f"{opening}, with no other method to compare."
    second = others[0]
    margin, spread = first[value] - second[value], first["std"] + second["std"]
    if margin < 0.05:
        return f"{opening}, and so does {second['method']}: the two are tied."
    lead = f"{opening}, {margin:.1f} points ahead of {second['method']}."
    if pd.isna(spread):
        return f"{lead} One run shows no spread: list several seeds to see if the lead holds."
    repeats = f"{first['repeats']} {first['spread_over']}"
    over = f"the spread over {repeats} ({spread:.1f}, both deviations added)"
    if margin > spread:
        return f"{lead} That exceeds {over}."
    return f"{lead} That is within {over}, so the two are tied."


def logistic_regression(
    inputs: Any, labels: Any, penalty: float, start: np.ndarray, iterations: int = 60
) -> np.ndarray:
    targets = regression.one_hot(labels.cpu().numpy(), len(start))
    fitted = regression.fit_regression(inputs.cpu().numpy(), targets, 1 / penalty)
    return np.c_[fitted.weight, fitted.bias].astype(float)


def fit_probe(
    features: np.ndarray, train: Labeled, validation: Labeled, device: Any = CPU
) -> LinearProbe:
    return probe.fit_probe(features, train, validation)


class _AnyModelOfImages(ABCMeta):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, FeatureModel) and instance.kind == "images"


class ImageModel(FeatureModel, metaclass=_AnyModelOfImages):
    batch_size = 256

    def __new__(
        cls, classifier: Classifier, classes: list[str], about: dict[str, Any], device: Any = CPU
    ) -> Any:
        return FeatureModel.of_network(classifier, classes, about, device)
