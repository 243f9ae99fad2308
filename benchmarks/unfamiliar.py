"""How a class that the source lacks is found without labels, on DINOv2-small's class token.

python -m benchmarks.unfamiliar DATA TABLE    # TABLE is flags or suspects
"""

import sys
from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import farfield
from benchmarks.embedded import SHIFTS, Embedded, listing
from benchmarks.markdown import markdown
from farfield.core.parallel import keep_freed_memory
from farfield.core.seeding import random_stream
from farfield.features.featurizer import MAIN
from farfield.labels.label import SAMPLE
from farfield.trust.suspects import MOST_SHOWN, suspect_groups

LABELS, DRAWS, LARGE_TARGET = 80, 3, 2000
SAMPLES = {"office31": 350, "pacs": 150}  # images of each domain
Pair = tuple[tuple[np.ndarray, np.ndarray], np.ndarray, np.ndarray]  # source, target, its classes
Figures = Iterator[tuple[str, float]]


def _pairs(data: Embedded, every: bool) -> list[Pair]:
    features, truth = data.views[MAIN], data.truth
    return [((features[s], truth[s]), features[t], truth[t]) for s, t in data.pairs(every)]


def _with_classes_withheld(
    pairs: list[Pair], share: float
) -> Iterator[tuple[farfield.Adaptation, np.ndarray]]:
    """Each result, and which of its target's samples are of a withheld class. One at least is."""
    for ((features, labels), target, classes), seed in product(pairs, range(DRAWS)):
        names = np.unique(classes)
        if share:
            withheld = random_stream("withheld", seed).permutation(names)[
                : round(share * len(names))
            ]
        else:
            withheld = names[[seed]]
        kept = ~np.isin(labels, withheld)
        yield farfield.adapt((features[kept], labels[kept]), target), np.isin(classes, withheld)


def _known_flagged(pairs: list[Pair]) -> Figures:
    size = LARGE_TARGET  # Smaller targets flag fewer.
    for source, target, classes in pairs:
        for count in (0, LABELS) if len(target) >= size + 200 else ():
            own, fresh = np.split(random_stream("size", size).permutation(len(target)), [size])
            labels = pd.DataFrame({"row": range(size), "class": classes[own], "purpose": SAMPLE})
            model = farfield.adapt(source, target[own], labels[:count]).model
            flagged = model.predict(target[fresh])["unfamiliar"] > 0.5
            figure = f"known flagged, target of {size}, {'with' if count else 'no'} labels"
            yield figure, flagged.mean()


def flags(folder: Path, name: str) -> Figures:
    data = Embedded.of(folder, name)
    pairs = _pairs(data, every=True)
    for result, unknown in _with_classes_withheld(pairs, 0.3):
        found = result.predictions["unfamiliar"]
        yield "withheld classes: AUROC", roc_auc_score(unknown, found)
        yield "withheld classes flagged", (found[unknown] > 0.5).mean()
    if name == "pacs":  # Only its sketches make a target of 2,000.
        sketches = listing(folder, name, 2200).query("domain == 'sketch'")
        photos = data.table["domain"] == "photo"
        more = farfield.embed(list(sketches["file"])), sketches["class"].to_numpy(str)
        pairs.append(((data.views[MAIN][photos], data.truth[photos]), *more))
    yield from _known_flagged(pairs)


def sample_of(folder: Path, name: str) -> Embedded:
    if name in SHIFTS:
        return Embedded.of(folder, name)
    table = listing(folder, name, SAMPLES[name]).query("domain != 'dslr'").reset_index(drop=True)
    return Embedded(table, {MAIN: farfield.embed(list(table["file"]))})


def suspects(folder: Path, name: str) -> Figures:
    pairs = _pairs(sample_of(folder, name), every=name not in SHIFTS)
    for result, unknown in _with_classes_withheld(pairs, 0 if name in SHIFTS else 0.3):
        groups = suspect_groups(result.assessment.fitted.data)
        yield "withheld, of all images", unknown.mean()
        yield "runs that show a group", bool(groups)
        shown = unknown[groups[0][:MOST_SHOWN]].mean() if groups else np.nan
        yield "withheld, of the group shown", shown
    for source, target, _ in pairs:
        groups = suspect_groups(farfield.adapt(source, target).assessment.fitted.data)
        yield "groups shown with no class withheld", bool(groups)


def table(records: Iterable[tuple[str, str, float]]) -> pd.DataFrame:
    found = pd.DataFrame(records, columns=["set", "Figure", "value"]).astype({"value": float})
    return 100 * found.pivot_table("value", "Figure", "set", sort=False)


if __name__ == "__main__":
    keep_freed_memory()
    part, sets = {"flags": (flags, SAMPLES), "suspects": (suspects, [*SAMPLES, *SHIFTS])}[
        sys.argv[2]
    ]
    print(markdown(table((name, *each) for name in sets for each in part(Path(sys.argv[1]), name))))
