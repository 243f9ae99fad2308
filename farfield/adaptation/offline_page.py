"""index.html: the result's page with its pictures inside it, so that it can be mailed.

It holds no source image, and says nothing of where the target lies.
"""

import base64
import os
from collections.abc import Sequence
from itertools import count, zip_longest
from pathlib import Path
from urllib.parse import quote

import numpy as np

from farfield.adaptation.galleries import Galleries, Json
from farfield.adaptation.round_record import RoundRecord
from farfield.datasets.folders import printable
from farfield.datasets.inputs import Inputs
from farfield.labels.merging import LabelState
from farfield.labels.thumbnails import thumbnail_of
from farfield.pages.rendering import render_page

MOST_BYTES = 14_000_000  # Mail encodes a file into 1.37 times its size, and many refuse 20 MB.
MOST_MAPS = 8  # Each takes a pass through the backbones, and saving must stay quick.
_SIDES = 1024, 768, 512  # Rather than go below the last, the page holds fewer pictures.
_QUEUE_SHARE = 0.75  # of the room, so that some is left for the galleries
_IN_A_GALLERY, _IN_ALL_CLASSES, _MOST_A_CLASS, _MOST_LABELS = 30, 600, 12, 150


def offline_page(shown: Galleries, labels: LabelState, record: RoundRecord, folder: Path) -> str:
    """`folder` is where the page will lie."""
    galleries, state = _galleries(shown, labels), shown.state(labels, record)
    state["known"] = sorted(labels.history.ids)  # The browser may drop the changes with these ids.
    queue, names = [dict(item) for item in state["queue"]], _short_names(shown.target)
    # The galleries take turns, so that each has its first pictures when the room runs out.
    items = [*queue, *(item for turn in zip_longest(*galleries.values()) for item in turn if item)]
    for item in [*items, *state["labels"], *state["conflicts"]]:
        item["path"] = names[item["row"]]
    for item in items:
        sample = shown.target.sample(item["row"])
        item["thumbnail"] = thumbnail_of(sample)
        item["link"] = _link(sample.file, item["path"], folder) if sample.file else ""
    state["queue"] = queue
    data = {"live": False, "state": state, "galleries": galleries, "queueIsCut": False}
    if not state["pictures"]:
        return render_page(data | {"images": {}, "maps": {}})

    data["maps"] = {} if state["clips"] else _maps(shown, galleries)
    # Very many labels may take the page past its size, but they must not leave it without pictures.
    room = max(MOST_BYTES - len(render_page(data).encode()), MOST_BYTES // 4)
    images = _pictures(shown, items, room)
    state["queue"] = [item for item in queue if item["key"] in images]
    for name, own in galleries.items():
        galleries[name] = [item for item in own if item["key"] in images]
    return render_page(data | {"images": images, "queueIsCut": state["queue"] != queue})


def _galleries(shown: Galleries, labels: LabelState) -> dict[str, list[Json]]:
    """A bounded number of each gallery's samples, however large the target is."""
    classes = shown.found.classes
    wanted = {
        name: shown.rows(name, labels)[:_IN_A_GALLERY]
        for name in ("conflicts", "skipped", "unsure", "unfamiliar", "mistakes")
    }
    wanted["labels"] = shown.rows("labels", labels)[:_MOST_LABELS]
    most = min(_MOST_A_CLASS, _IN_ALL_CLASSES // len(classes))
    for each in classes:
        # A tag's gallery goes on past the samples that are given it.
        rows = shown.rows(name := f"class {each}", labels)[: max(most, shown.found.counts[each])]
        spread = np.linspace(0, len(rows) - 1, min(max(1, most), len(rows))).astype(int)
        wanted[name] = [rows[place] for place in spread]
    return {name: [shown.item(row, name) for row in rows] for name, rows in wanted.items()}


def _pictures(shown: Galleries, items: Sequence[Json], room: int) -> dict[str, str]:
    """The pictures of as many of the first items as fit into `room` bytes, by their keys."""

    def encoded(row: int, side: int) -> str:
        picture = base64.b64encode(shown.picture(row, side)).decode()
        return picture and f"data:image/jpeg;base64,{picture}"

    trial = list(shown.queue)[:6]
    for side in _SIDES:
        tried = {row: encoded(row, side) for row in trial}
        if sum(map(len, tried.values())) * len(shown.queue) <= _QUEUE_SHARE * room * len(trial):
            break
    rows = (each["row"] for item in items for each in (item, *item.get("nearest", ())))
    images = {}
    for row in dict.fromkeys(row for row in rows if row < len(shown.target)):
        key, picture = shown.key(row), tried.get(row) or encoded(row, side)
        if (room := room - len(f'"{key}": "{picture}", ')) < 0:
            break
        if picture:
            images[key] = picture
    return images


def _maps(shown: Galleries, galleries: dict[str, list[Json]]) -> dict[str, str]:
    """Maps for the first tiles of the galleries in turn, by each one's key and class."""
    turns = zip_longest(*(own for name, own in galleries.items() if name != "labels"))
    guessed = (item for turn in turns for item in turn if item and "guess" in item)
    wanted = ((item["row"], item.get("tag") or item["guess"]) for item in guessed)
    return {
        f"{shown.key(row)} {name}": f"data:image/png;base64,{base64.b64encode(picture).decode()}"
        for row, name in list(dict.fromkeys(wanted))[:MOST_MAPS]
        if (picture := shown.map(row, name))
    }


def _short_names(target: Inputs) -> list[str]:
    """Each file's path inside the target's folder.

    Listed files may lie anywhere, so they keep as few of their folders as tell them apart.
    """
    paths = [item.parts if isinstance(item, Path) else () for item in target.items]
    if target.root and target.classes_are_folders:
        start = len(target.root.parts)
    else:
        files = set(paths)
        start = -next(n for n in count(1) if len({each[-n:] for each in files}) == len(files))
    return [printable(Path(*each[start:])) if each else "" for each in paths]


def _link(file: Path, name: str, folder: Path) -> str:
    """A link from the page to the original, or "" if it would tell where the target lies.

    It may name the target's own folder, and the folders inside the working folder.
    """
    file, folder = Path(os.path.abspath(file)), Path(os.path.abspath(folder))
    shared = next((each for each in file.parents if folder.is_relative_to(each)), None)
    if shared is None or shared in Path.home().parents:  # None: on Windows, another drive
        return ""
    is_beside = len(file.relative_to(shared).parts) <= len(Path(name).parts) + 1
    if not is_beside and not shared.is_relative_to(Path.cwd()):
        return ""
    return "./" + quote(os.fsencode(Path(os.path.relpath(file, folder)).as_posix()))
