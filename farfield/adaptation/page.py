"""What the page shows of a result. index.html and the live desk are both made from it."""

import base64
import io
import json
import os
from contextlib import suppress
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from PIL import Image

from farfield.adaptation.assessment import Assessment
from farfield.adaptation.labels import TRAIN, Labels
from farfield.adaptation.memory import Memory
from farfield.adaptation.summary import advice, headline
from farfield.core.errors import FarfieldError

# The file holds a bounded number of pictures, however large the target is.
_IN_A_GALLERY, _IN_ALL_CLASSES, _MOST_A_CLASS, _MOST_LABELS = 30, 600, 12, 150
SMALL, _LARGE = 128, 384
Json = dict[str, Any]


class Showcase:
    def __init__(self, found: Assessment, summary: list[str], asked: pd.DataFrame) -> None:
        self.found, self.summary, self.target = found, summary, found.domains.target
        self.featurizer = found.fitted.model.featurizer
        # Random and suggested samples take turns, so that the accuracy grows with the model.
        turns = zip_longest(*(part["row"] for _, part in asked.groupby(asked["purpose"] == TRAIN)))
        purposes = dict(zip(asked["row"], asked["purpose"], strict=True))
        self.queue = {int(row): purposes[row] for turn in turns for row in turn if row is not None}
        # A guess would bend a random sample's label toward the model, so no gallery shows one.
        self.hidden = [row for row, purpose in self.queue.items() if purpose != TRAIN]

    def key(self, number: int) -> str:
        """What names a sample from one round to the next, when the rows may have changed."""
        if number >= len(self.target):
            return f"source {number}"
        return f"{self.target.keys[number][:16]} {self.target.names[number] or number}"

    def state(self, labels: Labels, memory: Memory) -> Json:
        found, counts = self.found, self.found.predictions["class"].value_counts()
        model, known = found.fitted.model, found.domains.classes
        names = dict.fromkeys([*known, *memory.added, *(label.name for label in labels.values())])
        return self._figures | {
            "lineage": memory.lineage,
            "curve": memory.curve,
            "classes": [
                {"name": name, "count": int(counts.get(name, 0)), "added": name not in known}
                for name in names
            ],
            "labels": [
                self._named(row)
                | {"class": each.name, "purpose": each.purpose, "group": each.group}
                for row, each in labels.items()
            ],
            "details": f"The method is {found.fitted.method.name}, on "
            f"{model.about.get('backbone') or 'your features'}. {found.fitted.method.summary}",
        }

    @cached_property
    def _figures(self) -> Json:
        found, measured = self.found, self.found.accuracy is not None
        return {
            "headline": headline(found),
            "advice": advice(found, bool(self.queue)),
            "summary": self.summary,
            "queue": [self.item(row) | {"purpose": purpose} for row, purpose in self.queue.items()],
            "totals": {name: len(self.rows(name, {})) for name in ("unfamiliar", "mistakes")},
            "perClass": json.loads(found.per_class.to_json(orient="records")) if measured else [],
            "confusion": json.loads(found.confusion.to_json(orient="split")) if measured else None,
            "pictures": not self.target.are_features,
            "clips": self.featurizer.kind == "videos",
        }

    def rows(self, gallery: str, labels: Labels) -> list[int]:
        if gallery == "labels":
            return list(labels)[::-1]
        if gallery == "mistakes":
            return self.found.mistakes["row"].tolist()
        table = self.found.predictions.drop(self.hidden)
        if gallery == "unfamiliar":
            order = -table["unfamiliar"][table["unfamiliar"] > 0.5]
        elif gallery == "unsure":
            order = table["score"].drop(list(labels), errors="ignore")
        else:
            order = -table["score"][table["class"] == gallery.removeprefix("class ")]
        return order.sort_values(kind="stable").index.tolist()

    def _named(self, row: int) -> Json:
        return {"row": int(row), "key": self.key(row), "path": self.target.names[row]}

    def item(self, row: int, gallery: str = "") -> Json:
        if gallery == "mistakes":
            (mistake,) = self.found.mistakes.query("row == @row").to_dict("records")
            nearest = [
                {"row": number, "key": self.key(number), "class": self._class_of(number)}
                for number in mistake["nearest"]
            ]
            said = {"guess": mistake["predicted"], "score": mistake["score"], "nearest": nearest}
            return self._named(row) | said | {"doubted": mistake["doubted"]}
        if row in self.hidden or row not in (table := self.found.predictions).index:
            return self._named(row)
        return self._named(row) | {"guess": table.at[row, "class"], "score": table.at[row, "score"]}

    def _class_of(self, number: int) -> str:
        domain, place = self.found.domains.sample(number)
        return (
            self.found.table.at[place, "class"] if domain is self.target else domain.classes[place]
        )

    def file(self, number: int) -> Path | None:
        domain, place = self.found.domains.sample(number)
        return item if isinstance(item := domain.items[place], Path) else None

    def picture(self, number: int, size: int, kind: str = "JPEG") -> bytes:
        """Empty for features, and for a file that has gone."""
        (domain, place), stream = self.found.domains.sample(number), io.BytesIO()
        with suppress(FarfieldError):
            if (pixels := self.featurizer.preview(domain.items[place], size)) is not None:
                Image.fromarray(pixels).save(stream, kind, quality=80, compress_level=1)
        return stream.getvalue()


def offline_page(shown: Showcase, labels: Labels, memory: Memory, folder: Path) -> str:
    """index.html, with all its pictures inside it. `folder` is where it will lie."""
    classes = shown.found.classes
    wanted = {
        name: shown.rows(name, labels)[:_IN_A_GALLERY]
        for name in ("unsure", "unfamiliar", "mistakes")
    }
    wanted["labels"] = shown.rows("labels", labels)[:_MOST_LABELS]
    for name in (f"class {each}" for each in classes):
        rows, most = shown.rows(name, labels), min(_MOST_A_CLASS, _IN_ALL_CLASSES // len(classes))
        spread = np.linspace(0, len(rows) - 1, min(max(1, most), len(rows))).astype(int)
        wanted[name] = [rows[place] for place in spread]
    galleries = {name: [shown.item(row, name) for row in rows] for name, rows in wanted.items()}
    state, sizes = shown.state(labels, memory), dict[int, int]()
    for item in [*(item for items in galleries.values() for item in items), *state["queue"]]:
        sizes |= {each["row"]: SMALL for each in (item, *item.get("nearest", ()))}
        if file := shown.file(item["row"]):
            with suppress(ValueError):  # On Windows, no relative path leads to another drive.
                item["link"] = "./" + quote(
                    os.fsencode(Path(os.path.relpath(file, folder)).as_posix())
                )
    images = {
        shown.key(number): "data:image/jpeg;base64," + base64.b64encode(picture).decode()
        for number, size in (sizes | dict.fromkeys(shown.queue, _LARGE)).items()
        if (picture := shown.picture(number, size))
    }
    return render_page({"live": False, "state": state, "galleries": galleries, "images": images})


def render_page(data: Json) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
    )
    return environment.get_template("index.html").render(data=data)
