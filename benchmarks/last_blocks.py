"""The papers' losses on DINOv2's last blocks, as in the recipe `tuned`, against its frozen views.

python -m benchmarks.last_blocks DATA TABLE    # TABLE is few_shot or unseen
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import farfield
from benchmarks.embedded import SHIFTS, listing
from benchmarks.markdown import markdown
from benchmarks.recipes import PARAMS
from farfield.core.methods import find_method
from farfield.core.parallel import keep_freed_memory
from farfield.datasets.images import read_images
from farfield.datasets.roles import Split
from farfield.datasets.shot_splits import make_shot_split
from farfield.experiments.few_shot import fit_and_score
from farfield.features.featurizer import MAIN
from farfield.features.images import ImageFeaturizer
from farfield.features.pixels import Images
from farfield.features.representations import Features
from farfield.networks.backbones import fetch_pretrained
from farfield.networks.devices import CPU

RECIPE = farfield.Recipe(**PARAMS["recipes"]["tuned"])
MOST = 150  # images of a domain
FROZEN = {"pooled": "`pooled`, on the frozen class token", "auto": "`auto`, on the frozen views"}
TUNED = {"s_plus_t": "`s_plus_t`", "clda": "`clda`", "finetune": "`finetune`"}


def few_shot(folder: Path) -> pd.DataFrame:
    """Balanced accuracy from each set's first domain to its second, with three labels a class."""
    encoder, columns = fetch_pretrained(RECIPE.backbone), {}
    featurizer = ImageFeaturizer(encoder, layers=True)
    for name in SHIFTS:
        table = listing(folder, name, MOST)
        first, second = table["domain"].unique()[:2]
        table = table[table["domain"].isin([first, second])].reset_index(drop=True)
        names, files = table["file"].astype(str), list(table["file"])
        split = Split(
            make_shot_split(table.assign(path=names, sha256=names), (first, second), 3, 0)
        )
        views = featurizer.views(files, CPU)[0]
        frozen = Features(views[MAIN], all_views=views, weights=featurizer.weights)
        pixels = read_images(files, RECIPE.image_size)[0]
        images = Images(pixels, lambda: encoder, "", RECIPE, known_features=views[MAIN])
        columns[name] = {
            rows[method]: outcome.tables["scores"]["balanced_accuracy"].item()
            for rows, samples in ((FROZEN, frozen), (TUNED, images))
            for method, outcome in fit_and_score(
                [find_method("clda", method) for method in rows], samples, split, {}
            ).items()
        }
        print(name, columns[name], file=sys.stderr)
    scores = pd.DataFrame(columns)
    return scores.assign(Mean=scores.mean(axis=1))


def unseen(folder: Path) -> pd.DataFrame:
    """A linear probe's accuracy on PACS's sketches, after pretraining on the other domains."""
    table = listing(folder, "pacs", MOST)
    pixels = read_images(list(table["file"]), RECIPE.image_size)[0]
    udg = {"settings": "all_correlated", "test_domains": ["sketch"], "fractions": [10, 100]}
    found = farfield.compare_unseen(
        np.asarray(pixels), list(table["class"]), list(table["domain"]),
        ["frozen", "moco", "darling"], params={"udg": udg}, recipe=RECIPE, tau=PARAMS["tau"],
    )  # fmt: skip
    probed = found.scores.query("evaluation == 'linear'")
    scores = probed.pivot_table("accuracy", "method", "fraction", sort=False)
    scores = scores.rename(columns="{:g}% of the labels".format)
    scores["domain probe"] = probed.groupby("method")["domain_probe"].mean()
    return scores.rename(index="`{}`".format)


if __name__ == "__main__":
    keep_freed_memory()
    measure = {"few_shot": few_shot, "unseen": unseen}[sys.argv[2]]
    print(markdown(measure(Path(sys.argv[1])).rename_axis(index="Method", columns=None)))
