"""Making DVC notice a change in the user's own files.

A stage's deps can't be a path that is only sometimes a path. So it depends on a fixed name under
data/sources/, which it turns into a link to the files that it read.
"""

from collections.abc import Sequence
from pathlib import Path

from pipeline.core.errors import FarfieldError
from pipeline.core.files import remove
from pipeline.stages.shared import paths

WATCHED = (
    "images",
    "videos",
    "features",
    "lists",
    "udg_backbone",
    "clda_backbone",
    "frame_backbone",
)


def watch(name: str, inputs: Sequence[Path]) -> None:
    link = paths.SOURCES / name
    link.parent.mkdir(parents=True, exist_ok=True)
    present = [path.resolve() for path in inputs if path.exists()]
    if any(link.parent.resolve().is_relative_to(path) for path in present):
        raise FarfieldError(
            f"{name}: {inputs[0]} holds this project too: name the data's own folder"
        )
    remove(link)
    if not present:
        link.write_text("None of your own files is read here.\n")
    elif len(present) == 1:
        link.symlink_to(present[0])
    else:
        link.mkdir()
        for number, path in enumerate(present):
            (link / str(number)).symlink_to(path)


def ensure_watches() -> None:
    """DVC refuses a stage whose dep is missing, as a link is once its target has gone."""
    for name in WATCHED:
        link = paths.SOURCES / name
        gathered = link.iterdir() if link.is_dir() and not link.is_symlink() else []
        if not all(path.exists() for path in (link, *gathered)):
            watch(name, [])
