"""index.html: the result's page with its pictures inside it, so that it can be mailed."""

import base64
import os
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import numpy as np

from farfield.adaptation.galleries import SMALL, Galleries
from farfield.adaptation.round_record import RoundRecord
from farfield.labels.merging import LabelState
from farfield.labels.thumbnails import thumbnail_of
from farfield.pages.rendering import render_page

# The file holds a bounded number of pictures, however large the target is.
_IN_A_GALLERY, _IN_ALL_CLASSES, _MOST_A_CLASS, _MOST_LABELS = 30, 600, 12, 150
_LARGE = 384


def offline_page(shown: Galleries, labels: LabelState, record: RoundRecord, folder: Path) -> str:
    """`folder` is where the page will lie."""
    classes = shown.found.classes
    wanted = {
        name: shown.rows(name, labels)[:_IN_A_GALLERY]
        for name in ("unsure", "unfamiliar", "mistakes", "conflicts")
    }
    wanted["labels"] = shown.rows("labels", labels)[:_MOST_LABELS]
    for name in (f"class {each}" for each in classes):
        rows, most = shown.rows(name, labels), min(_MOST_A_CLASS, _IN_ALL_CLASSES // len(classes))
        spread = np.linspace(0, len(rows) - 1, min(max(1, most), len(rows))).astype(int)
        wanted[name] = [rows[place] for place in spread]
    galleries = {name: [shown.item(row, name) for row in rows] for name, rows in wanted.items()}
    state, sizes = shown.state(labels, record), dict[int, int]()
    state["known"] = sorted(labels.history.ids)  # The browser may drop the changes with these ids.
    for item in [*(item for items in galleries.values() for item in items), *state["queue"]]:
        sizes |= {each["row"]: SMALL for each in (item, *item.get("nearest", ()))}
        sample = shown.found.domains.sample(item["row"])
        item["thumbnail"] = thumbnail_of(sample)
        if sample.file:
            with suppress(ValueError):  # On Windows, no relative path leads to another drive.
                link = Path(os.path.relpath(sample.file, folder)).as_posix()
                item["link"] = "./" + quote(os.fsencode(link))
    images = {
        shown.key(number): "data:image/jpeg;base64," + base64.b64encode(picture).decode()
        for number, size in (sizes | dict.fromkeys(shown.queue, _LARGE)).items()
        if (picture := shown.picture(number, size))
    }
    return render_page({"live": False, "state": state, "galleries": galleries, "images": images})
