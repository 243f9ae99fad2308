"""All 13 bands of Sentinel-2 tiles against RGB alone: `python -m benchmarks.bands DATA`."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile

import farfield
from benchmarks.markdown import markdown
from farfield.core.files import user_cache
from farfield.core.seeding import random_stream
from farfield.datasets.unpacked import unpacked

SHOTS, DRAWS = (1, 3, 10), 5


def accuracy(tiles: list[np.ndarray], truth: np.ndarray, shots: int, draw: int) -> float:
    """Of `adapt` with no source, on the tiles that were not labeled."""
    shuffled = pd.Series(truth).iloc[random_stream("bands", draw).permutation(len(truth))]
    labels = shuffled.groupby(shuffled).head(shots)
    said = farfield.adapt(None, tiles, labels.to_dict(), backbone="fast").predictions
    return 100 * float((said.sort_values("row")["class"] == truth).drop(labels.index).mean())


def main(data: Path) -> None:
    files = sorted(unpacked(data / "bands.zip", "images", user_cache() / "archives").rglob("*.tif"))
    truth, tiles = np.array([file.parent.name for file in files]), list(map(tifffile.imread, files))
    choices = {"RGB alone": [tile[..., [3, 2, 1]] for tile in tiles], "all 13 bands": tiles}
    rows = {}
    for shots in SHOTS:
        scores = pd.DataFrame(
            {name: accuracy(given, truth, shots, draw) for name, given in choices.items()}
            for draw in range(DRAWS)
        )
        gains = scores["all 13 bands"] - scores["RGB alone"]
        rows[shots] = dict(scores.mean()) | {
            "gain": gains.mean(),
            "its standard error": gains.sem(),
        }
        print(shots, rows[shots], file=sys.stderr)
    print(markdown(pd.DataFrame(rows).T.rename_axis("labels a class")))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
