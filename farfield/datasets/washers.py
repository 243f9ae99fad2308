"""Drawn washers, some with a small flaw: a built-in set for the tutorial and the tests."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageFilter

from farfield.core.errors import FarfieldError
from farfield.core.files import make_folder
from farfield.core.seeding import random_stream
from farfield.core.tables import write_table

GOOD = "good"
FLAWS = "chipped", "scratched", "stained"
SIZE = 400, 300


def washer(name: str, rng: np.random.Generator) -> Image.Image:
    """A washer with this flaw, or with none."""
    ground, metal = (235, 235, 235), np.array((130, 135, 142)) + rng.integers(-18, 18)
    draw = ImageDraw.Draw(image := Image.new("RGB", SIZE, ground))
    centre, radius = rng.normal((200, 150), 8), rng.uniform(100, 120)

    def at(angle: float, reach: float) -> tuple[float, float]:
        return centre[0] + reach * np.cos(angle), centre[1] + reach * np.sin(angle)

    draw.circle(at(0, 0), radius, tuple(metal))
    draw.circle(at(0, 0), 0.42 * radius, ground)
    angle = rng.uniform(0, 2 * np.pi)
    if name == "chipped":
        draw.circle(at(angle, radius), rng.uniform(7, 20), ground)
    elif name == "scratched":
        ends = at(angle, 0.6 * radius), at(angle + rng.uniform(0.3, 0.8), 0.9 * radius)
        draw.line(ends, tuple(metal - rng.integers(25, 65)), 2)
    elif name == "stained":
        draw.circle(at(angle, 0.7 * radius), rng.uniform(4, 10), (120, 70, 40))
    soft = np.asarray(image.filter(ImageFilter.GaussianBlur(0.8)))
    noisy = (soft + rng.normal(0, 4, soft.shape)).clip(0, 255)
    return Image.fromarray(noisy.astype(np.uint8))


def write_example(folder: Path) -> None:
    """Write good/, labeled/<class>/, new/, and the true classes of new/ in answers.csv.

    Stains occur only in new/, to show a kind of defect that was never labeled.
    """
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise FarfieldError(f"{folder} is in use: name a new or empty folder")
    rng = random_stream("washers")
    answers = rng.permutation(np.repeat([GOOD, *FLAWS], (42, 6, 6, 6))).tolist()
    new = {f"new/{number:02}.png": name for number, name in enumerate(answers)}
    files = {f"{GOOD}/{number:02}.png": GOOD for number in range(30)}
    for name, count in ((GOOD, 24), ("chipped", 4), ("scratched", 4)):
        files |= {f"labeled/{name}/{number:02}.png": name for number in range(count)}
    for file, name in (files | new).items():
        make_folder((folder / file).parent)
        washer(name, rng).save(folder / file, compress_level=1)
    write_table(folder / "answers.csv", pd.DataFrame({"path": list(new), "class": answers}))
