"""A labeled image set whose views are computed once, and learners on any parts of it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from farfield.adaptation.config import AdaptConfig
from farfield.adaptation.fitting import ON_FEATURES
from farfield.adaptation.learner import Described, Learner
from farfield.core.files import user_cache
from farfield.core.seeding import random_stream
from farfield.datasets.inputs import open_inputs
from farfield.datasets.training_set import Views
from farfield.datasets.unpacked import unpacked
from farfield.features.choosing import featurizer_for
from farfield.features.featurizer import MAIN
from farfield.features.images import ImageFeaturizer
from farfield.features.representations import Features
from farfield.labels.label import TRAIN, Label
from farfield.networks.devices import CPU, choose_device
from farfield.networks.training import Runtime

SHIFTS = "elpv", "steel", "leaves", "waste", "textures"
PACS_SAMPLE = 400  # images of each domain


@cache
def default_featurizer() -> ImageFeaturizer:
    featurizer = featurizer_for(open_inputs([Path("any.png")]), "images", None, all_views=True)
    assert isinstance(featurizer, ImageFeaturizer) and featurizer.second
    return featurizer


def listing(data: Path, name: str, most: int | None = None) -> pd.DataFrame:
    """`file`, `domain` and `class` of one of the shifts, of `pacs` or of `office31`."""
    root = unpacked(
        data / f"{'shifts' if name in SHIFTS else name}.zip", "images", user_cache() / "archives"
    )
    files = sorted(next(root.rglob(name)).glob("*/*/*.*"))
    table = pd.DataFrame(
        [(f, f.parts[-3], f.parts[-2]) for f in files], columns=["file", "domain", "class"]
    )
    shuffled = table.iloc[random_stream("sample", name).permutation(len(table))]
    return shuffled.groupby("domain").head(most or len(table)).sort_index().reset_index(drop=True)


@dataclass
class Embedded:
    table: pd.DataFrame
    views: Views

    @classmethod
    def of(cls, data: Path, name: str) -> "Embedded":
        table = listing(data, name, PACS_SAMPLE if name == "pacs" else None)
        return cls(table, default_featurizer().views(list(table["file"]), choose_device("auto"))[0])

    @property
    def truth(self) -> np.ndarray:
        return self.table["class"].to_numpy(str)

    def pairs(self, every: bool = False) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The source's and the target's rows of each ordered pair; of `textures`, each third."""
        domains = [part.index.to_numpy() for _, part in self.table.groupby("domain")]
        pairs = list(permutations(domains, 2))
        yield from pairs if every or len(pairs) <= 6 else pairs[::3]

    def learner(
        self, source: np.ndarray, target: np.ndarray, method: Any = "auto", fast: bool = False,
        opening: Mapping[str, Any] | None = None, files: bool = False, **settings: Any,
    ) -> Learner:  # fmt: skip
        """What `farfield adapt` makes of these rows, with the views that are at hand.

        With `files` it knows the images too, and otherwise only their features.
        """
        featurizer, main = default_featurizer(), self.views[MAIN]

        def samples_of(rows: np.ndarray) -> Any:
            return list(self.table["file"][rows]) if files else main[rows]

        featurizer = replace(featurizer, second=None, text=None) if fast else featurizer
        given = (samples_of(source), self.truth[source]) if len(source) else None
        settings |= opening or {}
        config = AdaptConfig(given, samples_of(target), method, device="cpu", **settings)
        learner = Learner(config)
        views = {name: self.views[name][np.r_[target, source]] for name in featurizer.weights}
        samples = Features(views[MAIN], True, ON_FEATURES, Runtime(CPU), views, featurizer.weights)
        rows = np.roll(np.arange(len(target) + len(source)), len(source))
        learner.described = Described(featurizer, samples, rows)
        return learner


def labels_of(truth: np.ndarray, rows: Any, purpose: str = TRAIN) -> dict[int, Label]:
    return {int(row): Label(truth[row], purpose) for row in rows}


def balanced(said: np.ndarray, truth: np.ndarray) -> float:
    return 100 * float(pd.Series(said == truth).groupby(truth).mean().mean())


def skewed_targets(truth: np.ndarray) -> Iterator[np.ndarray]:
    """For each of the first three classes: all its places, and a ninth as many of the others."""
    for name in np.unique(truth)[:3]:
        own, others = np.flatnonzero(truth == name), np.flatnonzero(truth != name)
        drawn = random_stream("skewed", name).choice(others, max(1, len(own) // 9), replace=False)
        yield np.sort(np.r_[own, drawn])
