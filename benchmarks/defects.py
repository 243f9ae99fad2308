"""Small defects: `farfield adapt --normal`, beside a plain script and anomalib's PatchCore.

python -m benchmarks.defects DATA [--methods farfield small script patchcore] [--sets ...]
    [--draws 3]

DATA holds defects/<set>/<good or a kind>/ and defects_masks/<set>/. A draw takes 32 good and 8
defective images, and the rest is the target. A method's time is that of its first run on a set, so
it means something only if the cache is empty.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import farfield
from benchmarks.markdown import markdown
from farfield.adaptation.distilling import SMALL_BACKBONE
from farfield.core.files import user_cache
from farfield.core.seeding import random_stream
from farfield.features.choosing import DEFAULT_BACKBONES
from farfield.features.tokens import Tokenizer
from farfield.models.class_score import HeadScore
from farfield.networks.backbones import fetch_pretrained
from farfield.networks.devices import CPU

SETS = "magnetic_tile", "deeppcb", "paper_impurities"
ALLOWED = 0.1
ALONE, WITH_DEFECTS = "16 good", "32 good, 8 defective"


@dataclass(frozen=True)
class Found:
    scores: np.ndarray  # for each target image
    alarms: np.ndarray | None = None
    map_of: Callable[[int], np.ndarray] | None = None  # a grid over that target image


def ours(
    good: list[Path], defects: list[Path], target: list[Path], backbone: str | None = None
) -> Found:
    source = good + defects
    labeled = source, [file.parent.name for file in source]
    result = farfield.adapt(labeled, target, normal="good", false_alarms=ALLOWED, backbone=backbone)
    model, table = result.assessment.fitted.model, result.predictions

    def map_of(place: int) -> np.ndarray:
        """The answer's map, or that of `anomalous` for a defect that was missed.

        It is the grid that `explain` enlarges, but from the cached tokens.
        """
        number = model.classes.index(table["class"][place]) or len(model.classes) - 1
        score = HeadScore(model.head, model.task, number, model.temperature or 1, {})
        return model.featurizer.evidence(target[place], score, CPU)

    return Found(-table["score_good"].to_numpy(), (table["class"] != "good").to_numpy(), map_of)


def script(good: list[Path], defects: list[Path], target: list[Path]) -> Found:
    """The nearest good patch by DINOv2's blocks 6 and 9, and a logistic regression of patches."""
    tokenizer = Tokenizer(fetch_pretrained(DEFAULT_BACKBONES["images"]), usual_size=(700, 700))
    grids = {}

    def patches(file: Path) -> torch.Tensor:
        grids[file] = len(pixels := tokenizer.pixels(file)) // tokenizer.side, -1
        return F.normalize(tokenizer.tokens(pixels, CPU, user_cache())[:, 1:].flatten(1).float())

    def highest(values: np.ndarray, count: int) -> np.ndarray:
        return np.argsort(-values)[:count]

    def score(values: np.ndarray) -> float:
        return float(values[highest(values, len(values) // 100)].mean())

    # With defects, a quarter of the good images stays outside the bank to standardise the maps.
    outside = good[: len(good) // 4] if defects else []
    tokens = {file: patches(file) for file in good + defects + target}
    bank = torch.cat([tokens[file] for file in good[len(outside) :]])
    maps = {f: 1 - (tokens[f] @ bank.T).amax(1).numpy() for f in outside + defects + target}
    if defects:
        rng, ranking = random_stream("script"), maps
        for _ in range(2):
            positives = [tokens[file][highest(ranking[file], 3)] for file in defects]
            negatives = [
                tokens[file][highest(ranking[file], 20)] for file in good if file in ranking
            ]
            negatives += [tokens[file][rng.choice(len(tokens[file]), 30)] for file in good]
            points, count = torch.cat(positives + negatives).numpy(), 3 * len(defects)
            classifier = LogisticRegression(C=10, class_weight="balanced", max_iter=500)
            classifier.fit(points, np.arange(len(points)) < count)
            ranking = {f: classifier.decision_function(own.numpy()) for f, own in tokens.items()}
        usual = [np.concatenate([each[file] for file in outside]) for each in (maps, ranking)]
        maps = {f: maps[f] / usual[0].std() + ranking[f] / usual[1].std() for f in target}
    scores = np.array([score(maps[file]) for file in target])
    return Found(scores, None, lambda place: maps[target[place]].reshape(grids[target[place]]))


def patchcore(good: list[Path], defects: list[Path], target: list[Path]) -> Found:
    """anomalib's model, with its default layers, image size, coreset and neighbours."""
    from anomalib.models.image.patchcore.torch_model import PatchcoreModel
    from torchvision.transforms import v2

    try:
        model = PatchcoreModel(["layer2", "layer3"], "wide_resnet50_2")
    except (OSError, RuntimeError, ValueError):
        print("wide_resnet50_2 can't be loaded, so PatchCore runs on resnet50.a1_in1k.")
        model = PatchcoreModel(["layer2", "layer3"], "resnet50.a1_in1k")
    transform = v2.Compose([
        v2.ToImage(),
        v2.ToDtype(torch.float32, scale=True),
        v2.Resize((256, 256), antialias=True),
        v2.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    ])  # fmt: skip

    def batches(files: list[Path]) -> Iterator[torch.Tensor]:
        for start in range(0, len(files), 8):
            yield torch.stack([transform(Image.open(f).convert("RGB")) for f in files[start:][:8]])

    with torch.no_grad():
        model.train().feature_extractor.eval()
        for batch in batches(good):
            model(batch)
        model.subsample_embedding(sampling_ratio=0.1)
        outputs = [model.eval()(batch) for batch in batches(target)]
    maps = torch.cat([each.anomaly_map for each in outputs])[:, 0].numpy()
    return Found(torch.cat([each.pred_score for each in outputs]).numpy(), None, maps.__getitem__)


small = partial(ours, backbone=SMALL_BACKBONE)  # the round that `farfield distill` runs
METHODS: dict[str, Callable[..., Found]] = {
    "farfield": ours,
    "small": small,
    "script": script,
    "patchcore": patchcore,
}


def is_hit(grid: np.ndarray, mask_file: Path) -> bool:
    """Whether the map peaks within a twelfth of the image's side of the defect."""
    mask = np.asarray(Image.open(mask_file).convert("L")) > 127
    place = np.array(np.unravel_index(grid.argmax(), grid.shape))
    gaps = np.linalg.norm(np.argwhere(mask) + 0.5 - (place + 0.5) * mask.shape / grid.shape, axis=1)
    return bool(gaps.min(initial=np.inf) <= mask.size**0.5 / 12)


def figures(data: Path, name: str, method: str, draw: int) -> Iterator[tuple]:
    files, rng = sorted((data / "defects" / name).glob("*/*")), random_stream("defects", name, draw)
    files = [files[place] for place in rng.permutation(len(files))]
    good = [file for file in files if file.parent.name == "good"][:32]
    defects = [file for file in files if file.parent.name != "good"][:8]
    target = sorted(set(files) - {*good, *defects})
    is_defect = np.array([file.parent.name != "good" for file in target])
    settings = {ALONE: (good[:16], []), WITH_DEFECTS: (good, defects)}
    for setting in [ALONE] if method == "patchcore" else settings:
        start = time.process_time()
        found = METHODS[method](*settings[setting], target)
        if setting == ALONE and draw == 0:
            yield "CPU seconds", setting, time.process_time() - start
        yield "AUROC", setting, 100 * roc_auc_score(is_defect, found.scores)
        if found.alarms is not None:
            yield "False alarms", setting, 100 * found.alarms[~is_defect].mean()
            yield "Defects found", setting, 100 * found.alarms[is_defect].mean()
        if found.map_of and (setting == WITH_DEFECTS or method == "patchcore"):
            masks = data / "defects_masks" / name
            places = np.flatnonzero(is_defect).tolist()
            is_near = [is_hit(found.map_of(n), masks / f"{target[n].stem}.png") for n in places]
            yield "Map hits", setting, 100 * np.mean(is_near)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--draws", type=int, default=3)
    given, records = parser.parse_args(), []
    for method in given.methods:
        few = sorted((given.data / "defects" / SETS[-1] / "good").iterdir())[:3]
        METHODS[method](few[:2], [], few[2:])  # so that no import or download is timed
        for name in given.sets:
            for draw in range(given.draws):
                for figure in figures(given.data, name, method, draw):
                    records.append((method, name, *figure))
                    print(draw, *records[-1], sep="\t", flush=True)
    table = pd.DataFrame(records, columns=["Method", "set", "Figure", "Given", "value"])
    means = table.pivot_table("value", ["Figure", "Given", "Method"], "set", sort=False)
    print(markdown(means.assign(Mean=means.mean(axis=1))))


if __name__ == "__main__":
    main()
