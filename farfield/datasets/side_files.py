"""Images that lie among the samples and are none: masks, thumbnails and programs' outputs."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path, PurePath

import numpy as np
from PIL import Image

from farfield.core.errors import some_of
from farfield.datasets.layouts import Folders
from farfield.datasets.manifest import name_key

log = logging.getLogger(__name__)
SIDE_FOLDER = re.compile(
    r"ground[ -]?truths?|annotations|segmentations|trimaps|overlays|heat ?maps|visuali[sz]ations?"
    r"|thumbs|thumbnails?|previews|cache|predictions|results|outputs|runs|checkpoints"
    r"|lightning logs|wandb|mlruns|recycle bin|te?mp|duplicates|deleted|excluded|venv"
)
# A class may have such a name too, as in `mask` and `no_mask`, so the pixels decide.
_MASK_FOLDER = re.compile(r"mask|labels?\b|\bgt|\bseg|\bann|truth|\bmaps?\b")
_MARK = "mask|label|gt|seg|segmentation|overlay|thumb|thumbnail|preview"
_MARKED = re.compile(rf"^({_MARK})[_-]|[_. -]({_MARK})s?(_?\d+)?$", re.IGNORECASE)
OUTPUT_MARK = ".farfield-output"  # a file in a folder that `predict` made for maps or copies
_RESULT = "model.safetensors", "predictions.csv"


def without_side_files(
    root: Path, files: list[PurePath], known: Collection[str] = ()
) -> list[PurePath]:
    """The samples among `files`. A folder that bears one of the `known` classes' names stays."""
    files = _without_own_output(root, files)
    below, classes = defaultdict(list), set(map(name_key, known))
    for file in files:
        for end in range(1, len(file.parts)):
            below[file.parts[:end]].append(file)
    side: dict[str, list[PurePath]] = {}
    for parts, inside in below.items():
        name, place = name_key(parts[-1]), "/".join(parts) + "/"
        if name in classes or len(inside) == len(files) or place.startswith(tuple(side)):
            continue
        if (
            SIDE_FOLDER.fullmatch(name)
            or all((root / place / own).exists() for own in _RESULT)
            or (name in ("masks", "labels", "gt") and _is_beside_images(parts, below))
            or (_MASK_FOLDER.search(name) and _are_masks(root, inside, files))
        ):
            side[place] = inside
    # A mask or a thumbnail may also lie beside its image: 1_mask.png or 1.png beside 1.jpg.
    loose = set(files).difference(*side.values())
    stems = Counter((file.parts[:-1], file.stem) for file in loose)
    doubtful = []
    for file in (file for file in files if file in loose):
        folder, original = file.parts[:-1], _MARKED.sub("", file.stem)
        if original != file.stem and stems[folder, original]:
            side[file.as_posix()] = [file]
        elif original != file.stem or (
            file.suffix.lower() == ".png" and stems[folder, original] > 1
        ):
            doubtful.append(file)
    if _are_masks(root, doubtful, loose):
        side |= {file.as_posix(): [file] for file in doubtful}
    left_out = set().union(*side.values())
    if len(left_out) in (0, len(files)):
        return files
    log.warning(
        "left out as masks, thumbnails or a program's output: %s. To read them, rename them",
        some_of(list(side), 5),
    )
    return [file for file in files if file not in left_out]


def _without_own_output(root: Path, files: list[PurePath]) -> list[PurePath]:
    folders = {file.parts[:end] for file in files for end in range(1, len(file.parts))}
    marked = sorted(parts for parts in folders if root.joinpath(*parts, OUTPUT_MARK).exists())
    if marked:
        named = some_of(["/".join(parts) for parts in marked], 5)
        log.warning("left out, since `predict` made it: %s. To read it, give its own path", named)
    return [f for f in files if not any(f.parts[: len(parts)] == parts for parts in marked)]


def _is_beside_images(folder: Folders, below: Mapping[Folders, list[PurePath]]) -> bool:
    """Whether a folder is the counterpart of `images/`, or repeats the tree beside it."""
    inner = {file.parts[len(folder)] for file in below[folder]}
    return any((*folder[:-1], name) in below for name in ("images", "Images", "imgs", *inner))


def _are_masks(root: Path, some: Sequence[PurePath], files: Collection[PurePath]) -> bool:
    """Whether these images have only a few colours, unlike the others."""

    def are_flat(chosen: Sequence[PurePath]) -> bool:
        sample = chosen[:: len(chosen) // 5 + 1]
        return 2 * sum(_is_flat(root / file) for file in sample) > len(sample)

    return are_flat(some) and not are_flat(sorted(set(files) - set(some), key=str))


def _is_flat(file: Path) -> bool:
    try:
        with Image.open(file) as image:
            small = np.asarray(image.resize((64, 64), Image.Resampling.NEAREST))
    except Exception:  # The reader of images names what is wrong with a file.
        return False
    counts = np.unique(small.reshape(64 * 64, -1), axis=0, return_counts=True)[1]
    return bool(np.sort(counts)[-8:].sum() > 0.9 * 64 * 64)
