"""Comparisons from Python, with no project around."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pydantic import ValidationError

from farfield.core.errors import FarfieldError, UnfitDataError, check_choice
from farfield.core.files import fingerprint
from farfield.core.methods import Method, find_method
from farfield.core.settings import Amkl, Clda, Recipe, Section, Udg
from farfield.core.tables import mean_and_spread, stack_tables
from farfield.datasets.class_names import class_name
from farfield.datasets.manifest import NO_CLASS
from farfield.datasets.roles import Split
from farfield.datasets.training_set import Representation
from farfield.experiments.few_shot import fit_and_score, gather_tables
from farfield.experiments.models import model_of
from farfield.experiments.plans import Keys, Wanted, few_shot_runs, unseen_runs
from farfield.experiments.unseen import pretrain_on, score_encoder
from farfield.features.featurizer import MAIN
from farfield.features.joined import ViewedImages, views_featurizer
from farfield.features.pixels import Images
from farfield.features.representations import Distances, Features
from farfield.methods.bases.few_shot import FewShotMethod
from farfield.models.base import Model
from farfield.networks.backbones import fetch_encoder
from farfield.networks.devices import choose_device
from farfield.networks.kept_tokens import KEPT_VIEW
from farfield.networks.training import Runtime
from farfield.udg.summary import summarise

log = logging.getLogger(__name__)


@dataclass
class Comparison:
    """What `compare` and `compare_unseen` return.

    Attributes
    ----------
    scores : pandas.DataFrame
        One long table, with a row for each method and run. Scores are in percent.
    tables : dict of pandas.DataFrame
        Detail, such as each class's precision and the training curves.

    Examples
    --------
    >>> import numpy as np, farfield
    >>> features = np.tile(np.eye(2), (20, 1)) + np.random.default_rng(0).normal(0, 0.1, (40, 2))
    >>> found = farfield.compare(features, ["cat", "dog"] * 20, ["a"] * 20 + ["b"] * 20, "probe")
    >>> found.model("probe").predict(np.array([[0.0, 1.0]]))["class"].item()
    'dog'
    """

    scores: pd.DataFrame
    tables: dict[str, pd.DataFrame]
    _models: dict[str, Callable[[], Model]]

    def summary(self, score: str = "accuracy") -> pd.DataFrame:
        """A row for each method: the score's mean, and its standard deviation over the seeds."""
        keys = [k for k in ("setting", "method", "evaluation", "fraction") if k in self.scores]
        return mean_and_spread(self.scores, keys, score)

    def model(self, method: str) -> Model:
        """The named method's model from the first run, ready to `predict` or `save`."""
        check_choice("method", method, self._models)
        return self._models[method]()


def compare(
    samples: np.ndarray,
    classes: Sequence[Any],
    domains: Sequence[Any],
    methods: Sequence[str | FewShotMethod],
    *,
    source: str = "all",
    target: str = "all",
    shots: int = 3,
    seeds: Sequence[int] = (0,),
    params: dict[str, Any] | None = None,
    recipe: Recipe | None = None,
    device: str = "auto",
) -> Comparison:
    """Compare few-shot methods on the same splits, for each pair of domains.

    Parameters
    ----------
    samples : array
        Images as uint8 (n, size, size, 3), features (n, width) or distances (matrices, n, n).
    classes, domains : sequences of length n
        None, "" or -1 means that a sample has no class.
    methods : sequence of str or FewShotMethod
        Names as in `clda.methods`, such as "probe", "clda" or "kernel_amkl", or your own methods.
    source, target : str
        A domain, or "all".
    shots : int
        Labeled target samples for each class. The target's rest is the test set.
    seeds : sequence of int
        Each gives another draw of the labeled samples.
    params : dict, optional
        Settings of the named methods, laid out as in params.yaml: `{"clda": {"alpha": 2}}`.
        `clda.validation_shots` and `clda.kernel_source_shots` apply only if they are given.
    recipe : Recipe, optional
        The backbone and the training schedule, as in params.yaml's `recipes`.
    device : str
        "auto", "cpu", "cuda", "cuda:N" or "mps".

    Returns
    -------
    Comparison
        Its `scores` has source, target, seed, method, accuracy, balanced_accuracy and map, and
        largest_class: the accuracy of always naming the commonest test class.

    Examples
    --------
    >>> import numpy as np, farfield
    >>> features = np.tile(np.eye(2), (20, 1)) + np.random.default_rng(0).normal(0, 0.1, (40, 2))
    >>> classes, domains = ["cat", "dog"] * 20, np.repeat(["a", "b"], 20)
    >>> found = farfield.compare(features, classes, domains, ["kernel_fr", "probe"], target="b")
    >>> found.scores[["target", "method", "accuracy"]]
      target     method  accuracy
    0      b  kernel_fr     100.0
    1      b      probe     100.0
    """
    given = _validated(params).clda
    chosen, representation = (
        _methods("clda", methods, params),
        _represent(samples, recipe, device, "clda"),
    )
    pairing, manifest = (
        given.but(source=source, target=target, shots=shots),
        _manifest(samples, classes, domains),
    )
    held_out = given.validation_shots if "validation_shots" in given.model_fields_set else 0
    most = given.kernel_source_shots if "kernel_source_shots" in given.model_fields_set else None
    wanted = few_shot_runs(manifest, pairing, "compare", seeds, validation_shots=held_out)
    tables: list[dict[str, pd.DataFrame]] = []
    models: dict[str, Callable[[], Model]] = {}
    for keys, split in _splits(wanted):
        for name, outcome in fit_and_score(chosen, representation, split, keys, "", most).items():
            tables.append(outcome.tables)
            about = {"line": "clda", "method": name, **keys}
            models.setdefault(
                name, partial(model_of, representation, outcome.head, split.classes, about)
            )
    gathered = gather_tables(tables)
    return Comparison(gathered.pop("scores"), gathered, models)


def compare_unseen(
    images: np.ndarray,
    classes: Sequence[Any],
    domains: Sequence[Any],
    methods: Sequence[str | Method],
    *,
    seeds: Sequence[int] = (0,),
    params: dict[str, Any] | None = None,
    recipe: Recipe | None = None,
    tau: float = 0.25,
    device: str = "auto",
) -> Comparison:
    """Compare ways to pretrain an encoder, by its accuracy on domains that it never saw.

    Parameters
    ----------
    images : uint8 array of shape (n, size, size, 3)
    classes, domains, seeds, recipe, device
        As in `compare`.
    methods : sequence of str or methods
        Names as in `udg.methods` and `udg.baselines`, or your own methods.
    params : dict, optional
        As in params.yaml. Its `udg` also gives the settings, test domains and label fractions.
    tau : float
        The temperature of contrastive pretraining.

    Returns
    -------
    Comparison
        Its `scores` has setting, method, evaluation, fraction, test_domain, seed, accuracy and
        balanced_accuracy. `domain_probe` is how well a probe reads the domain from the features.

    Examples
    --------
    >>> import numpy as np, farfield
    >>> images = np.random.default_rng(0).integers(0, 50, (40, 16, 16, 3), np.uint8)
    >>> images[::2, :8] += 200
    >>> params = {"udg": {"settings": "all_correlated", "fractions": 100}}
    >>> domains = np.repeat(["a", "b"], 20)
    >>> found = farfield.compare_unseen(images, [0, 1] * 20, domains, ["hog"], params=params)
    >>> found.summary()[["evaluation", "accuracy"]]
      evaluation  accuracy
    0     linear     100.0
    1        knn     100.0
    """
    chosen, samples = _methods("udg", methods, params), _represent(images, recipe, device, "udg")
    if not isinstance(samples, Images):
        raise FarfieldError("images must be uint8, of shape (n, size, size, 3)")
    for method in chosen:
        if not method.runs_on(samples.pretrained, samples.recipe.frozen):
            raise FarfieldError(f"{method.name} does not run on this recipe's backbone")
    settings, manifest = _validated(params).udg, _manifest(images, classes, domains)
    tables, losses = [], []
    models: dict[str, Callable[[], Model]] = {}
    for keys, split in _splits(unseen_runs(manifest, settings, seeds)):
        for method in chosen:
            trained = None
            if method.pretrains and not samples.recipe.frozen:
                trained, loss = pretrain_on(
                    method, samples, manifest["domain"], split, tau, keys, ""
                )
                losses.append(loss)
            scored = score_encoder(method, trained, samples, split, settings, keys, "")
            tables.append(scored.table)
            models.setdefault(method.name, scored.model)
    summary = summarise(stack_tables(tables))
    detail = {"classes": summary["classes"], "losses": stack_tables(losses)}
    return Comparison(summary["draws"], detail, models)


class _Params(Section):
    udg: Udg = Udg()
    clda: Clda = Clda()
    amkl: Amkl = Amkl()
    methods: dict[str, dict[str, Any]] = {}


def _validated(params: dict[str, Any] | None) -> _Params:
    try:
        return _Params(**params or {})
    except ValidationError as error:
        first = error.errors()[0]
        raise FarfieldError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None


def _methods(line: str, methods: Sequence[str | Method], params: dict[str, Any] | None) -> list:
    listed = [methods] if isinstance(methods, str) else methods
    chosen = [find_method(line, m, params) if isinstance(m, str) else m for m in listed]
    if not chosen or len({method.name for method in chosen}) < len(chosen):
        raise FarfieldError("methods: give one or more, each with a name of its own")
    return chosen


def _represent(
    samples: np.ndarray, recipe: Recipe | None, device: str, line: str
) -> Representation:
    samples, recipe, runtime = (
        np.asarray(samples),
        recipe or Recipe(),
        Runtime(choose_device(device)),
    )
    if samples.ndim == 2:
        return Features(samples, recipe=recipe, runtime=runtime)
    if samples.ndim == 3 and samples.shape[1] == samples.shape[2] and samples.dtype.kind == "f":
        return Distances(samples)
    if samples.dtype != np.uint8 or samples.shape[2:] != (samples.shape[1:2] + (3,)):
        raise FarfieldError(
            "samples must be uint8 (n, size, size, 3), or floats (n, width) or (matrices, n, n), "
            f"not {samples.dtype} {samples.shape}"
        )
    encoder = fetch_encoder(*recipe.backbone_for(line), samples.shape[1])
    if recipe.views and encoder.architecture.pretrained:
        featurizer = views_featurizer(encoder, recipe.second_backbone)
        views = featurizer.views(list(samples), runtime.device)[0]
        return ViewedImages(
            samples,
            lambda: encoder,
            recipe.backbone_for(line)[0],
            recipe,
            runtime,
            views[MAIN],
            all_views=views,
            weights=featurizer.weights,
            load_featurizer=lambda: featurizer,
        )
    backbone = (lambda: encoder) if encoder.architecture.pretrained else encoder.architecture
    return Images(
        samples, backbone, recipe.backbone_for(line)[0], recipe, runtime, kept_view=KEPT_VIEW[line]
    )


def _manifest(samples: np.ndarray, classes: Sequence[Any], domains: Sequence[Any]) -> pd.DataFrame:
    rows = np.asarray(samples)[0] if np.ndim(samples) == 3 else np.asarray(samples)
    if not len(rows) == len(classes) == len(domains):
        raise FarfieldError(f"{len(rows)} samples need as many classes and domains")
    return pd.DataFrame({
        "path": [str(row) for row in range(len(rows))],
        "domain": [str(domain) for domain in domains],
        "class": [NO_CLASS if name is None else class_name(name) for name in classes],
        "sha256": [fingerprint(row) for row in rows],
    })  # fmt: skip


def _splits(wanted: list[Wanted]) -> Iterator[tuple[Keys, Split]]:
    reasons = []
    for title, keys, make in wanted:
        try:
            split = Split(make())
        except UnfitDataError as error:
            reasons.append(f"{title}: {error}")
            log.warning("%s is skipped: %s", title, error)
        else:
            yield keys, split
    if len(reasons) == len(wanted):
        raise FarfieldError(f"nothing can be compared: {reasons[0] if reasons else 'no seeds'}")
