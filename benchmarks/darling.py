"""Does DARLING beat MoCo where the domain is the easiest cue?

python -m benchmarks.darling [BANK_TEMPERATURE STEPS]    # with them: DARLING alone
"""

import sys
from functools import partial
from itertools import product

import cv2
import numpy as np
import pandas as pd
import torch

import farfield
from benchmarks.markdown import markdown
from farfield.core.parallel import core_count, keep_freed_memory, run_jobs
from farfield.core.seeding import random_stream
from farfield.core.tables import mean_and_spread
from farfield.datasets.digits import load_mnist
from farfield.report.tables import plus_minus

SIDE, DOMAINS, HELD_OUT = 16, 10, ["8", "9"]
PUBLISHED = 0.02  # the bank's temperature
STEPS, SEEDS, METHODS = (100, 300, 900), (0, 1, 2), ("moco", "darling")


def striped_digits(count: int = 4000) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """MNIST digits under each domain's own bold stripes, which every view keeps."""
    (digits, classes), rng = load_mnist(), random_stream("striped digits")
    rows, domains = rng.permutation(len(digits))[:count], np.arange(count) % DOMAINS
    ink = np.stack(
        [
            cv2.resize(d[2:-2, 2:-2], (SIDE, SIDE), interpolation=cv2.INTER_AREA)
            for d in digits[rows]
        ]
    )
    y, x = np.mgrid[:SIDE, :SIDE]
    angles, colours = rng.permutation(DOMAINS) * np.pi / DOMAINS, rng.normal(size=(DOMAINS, 3))
    waves = np.sin(1.3 * (np.cos(angles)[:, None, None] * x + np.sin(angles)[:, None, None] * y))
    stripes = waves[..., None] * (colours / np.abs(colours).max(1, keepdims=True))[:, None, None]
    images = 60 + 60 * stripes[domains] + 0.5 * ink[..., None]
    return images.astype(np.uint8), classes[rows], domains


def run(data: tuple, method: str, steps: int, seed: int, bank: dict) -> pd.DataFrame:
    torch.set_num_threads(1)
    recipe = farfield.Recipe.model_validate(
        {"image_size": SIDE, "pretrain": {"steps": max(steps, 1), "batch_size": 64}}
    )
    udg = {"settings": "all_correlated", "fractions": 10, "test_domains": HELD_OUT, "bank": bank}
    images, classes, domains = data
    found = farfield.compare_unseen(
        images, classes, domains, [method], seeds=[seed], params={"udg": udg}, recipe=recipe
    )
    read = found.tables["losses"].get("domain_classifier", pd.Series([np.nan])).mean()
    return found.scores.query("evaluation == 'linear'").assign(steps=steps, domain_classifier=read)


def main(temperature: str | None = None, length: str = "900") -> None:
    data, wanted = striped_digits(), [*product(METHODS, STEPS[::-1]), ("random", 0)]
    bank = {"temperature": temperature or PUBLISHED}
    wanted = [("darling", int(length))] if temperature else wanted
    jobs = [
        partial(run, data, method, steps, seed, bank) for method, steps in wanted for seed in SEEDS
    ]
    runs, columns = pd.concat(run_jobs(jobs, core_count())), {}
    for value in ("accuracy", "domain_probe", "domain_classifier"):
        means = (
            mean_and_spread(runs, ["steps", "method"], value)
            .set_index(["steps", "method"])
            .dropna()
        )
        columns[value.replace("_", " ")] = means[value].combine(means["std"], plus_minus)
    print(markdown(pd.DataFrame(columns).sort_index()))


if __name__ == "__main__":
    keep_freed_memory()
    main(*sys.argv[1:])
