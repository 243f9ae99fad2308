"""One method's pretraining on PACS under a recipe of params.yaml, with no DVC around it.

python -m benchmarks.recipes PACS RECIPE METHOD STEPS [--bank TEMPERATURE...] [--seed N]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import yaml

from benchmarks.markdown import markdown
from farfield.core.files import user_cache
from farfield.core.methods import find_method
from farfield.core.parallel import cluster, keep_freed_memory
from farfield.core.settings import Recipe, Udg
from farfield.datasets.images import decode_to_file
from farfield.datasets.roles import Split
from farfield.datasets.sources import open_source
from farfield.datasets.udg_splits import make_split
from farfield.experiments.unseen import score_encoder
from farfield.features.pixels import Images
from farfield.networks.backbones import fetch_encoder
from farfield.networks.devices import choose_device, prepare_device
from farfield.networks.training import Runtime
from farfield.udg.pretrain import Pretraining, Unlabeled
from farfield.udg.summary import summarise

PARAMS = yaml.safe_load((Path(__file__).parent.parent / "params.yaml").read_text("utf-8"))


def decoded(name: str, size: int) -> tuple[pd.DataFrame, np.ndarray]:
    data = open_source(name, "images", Path(), user_cache() / "archives")
    manifest, file = data.manifest(), user_cache() / f"{Path(name).stem}-{size}.npy"
    if not file.exists():
        with cluster():
            decode_to_file([data.root.absolute() / path for path in manifest["path"]], size, file)
    return manifest, np.load(file, "r")


def measure(arguments: argparse.Namespace, temperature: float) -> dict[str, object]:
    recipe, seed = Recipe(**PARAMS["recipes"][arguments.recipe]), arguments.seed
    recipe = recipe.but(pretrain=recipe.pretrain.but(steps=max(1, arguments.steps)))
    manifest, pixels = decoded(arguments.pacs, recipe.image_size)
    device = choose_device(arguments.device)
    prepare_device(torch.device(device.type, 0), deterministic=False)
    runtime = Runtime(device, "fused" if device.type == "cuda" else "none")
    design = fetch_encoder(recipe.backbone, "scratch", recipe.image_size).architecture
    images = Images(pixels, design, recipe.backbone, recipe, runtime)
    split = Split(make_split(manifest, "all_correlated", [arguments.held_out], seed))
    method = find_method("udg", arguments.method, {"udg": {"bank": {"temperature": temperature}}})
    found: dict[str, object] = {"bank temperature": str(temperature)}
    trained = None
    if method.pretrains:
        data = Unlabeled(pixels, split.rows("unlabeled"), split.domain_numbers("unlabeled"))
        run = Pretraining(data, recipe, PARAMS["tau"], seed, runtime)
        trained, history = method.pretrain(images.start(seed), run)
        log = pd.DataFrame(history)
        last = log.tail(max(1, len(log) // 10))
        found["live negatives"] = last.filter(like="live").mean(axis=None)
    keys = {"setting": "all_correlated", "held_out": arguments.held_out, "seed": seed}
    scored = score_encoder(method, trained, images, split, Udg(), keys, "")
    summary = summarise(scored.table)["summary"].query("evaluation == 'linear'")
    scores = {f"{row.fraction:g}%": row.accuracy for row in summary.itertuples()}
    return found | scores | {"domain probe": scored.table["domain_probe"].mean()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.recipes")
    for name in ("pacs", "recipe", "method"):
        parser.add_argument(name)
    parser.add_argument("steps", type=int)
    parser.add_argument("--bank", type=float, nargs="+", default=[Udg().bank.temperature])
    parser.add_argument("--held-out", default="cartoon")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="auto")
    keep_freed_memory()
    given = parser.parse_args()
    rows = pd.DataFrame([measure(given, temperature) for temperature in given.bank])
    print(markdown(rows.set_index("bank temperature")))
