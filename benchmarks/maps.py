"""Whether a map shows what the model's score rests on: hide its peak, and hide a random place.

python -m benchmarks.maps DATA
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter
from scipy.special import logit

from benchmarks.embedded import Embedded, labels_of
from benchmarks.markdown import markdown
from farfield.core.parallel import keep_freed_memory
from farfield.core.seeding import random_stream
from farfield.datasets.images import read_picture
from farfield.models.base import Model

SETS, IMAGES, SIDE = ("elpv", "steel", "leaves", "waste"), 10, 224
_REACH, _BLUR = SIDE // 8, SIDE / 16


def hidden(pixels: np.ndarray, x: int, y: int) -> np.ndarray:
    """A square of a quarter of the side, blurred. A flat one would look like a flaw itself."""
    x, y = np.clip([x, y], _REACH, SIDE - _REACH)
    square = np.s_[y - _REACH : y + _REACH, x - _REACH : x + _REACH]
    changed = pixels.copy()
    changed[square] = gaussian_filter(pixels, (_BLUR, _BLUR, 0))[square]
    return changed


def falls(model: Model, pixels: np.ndarray, place: np.ndarray) -> np.ndarray:
    """How far the answer's log-odds fall if the map's peak is hidden, and if `place` is."""
    (answer,) = model.predict([pixels], peaks=True).to_dict("records")
    after = model.predict(
        [hidden(pixels, answer["peak_x"], answer["peak_y"]), hidden(pixels, *place)]
    )
    return logit(answer["score"]) - logit(after[f"score_{answer['class']}"].to_numpy())


def main(folder: Path) -> None:
    rows = {}
    for name in SETS:
        data, lots = Embedded.of(folder, name), random_stream("maps", name)
        source, target = next(data.pairs())
        given, rest = np.split(lots.permutation(len(target)), [10 * len(set(data.truth))])
        model = data.learner(source, target).fit(labels_of(data.truth[target], given)).model
        files = data.table["file"].to_numpy()[target[rest[:IMAGES]]]
        images = (read_picture(file, SIDE) for file in files)
        peak, other = np.transpose(
            [falls(model, each, lots.integers(0, SIDE, 2)) for each in images]
        )
        rows[name] = {
            "the peak hidden": f"{peak.mean():.2f}",
            "a random place hidden": f"{other.mean():.2f}",
            "the peak's fall is larger": f"{(peak > other).sum()} of {IMAGES}",
        }
    print(markdown(pd.DataFrame(rows).T.rename_axis("Fall of the log-odds")))


if __name__ == "__main__":
    keep_freed_memory()
    main(Path(sys.argv[1]))
