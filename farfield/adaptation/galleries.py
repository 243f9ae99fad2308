"""What the page shows of a result. index.html and the live desk are both made from it."""

import io
import json
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from itertools import zip_longest
from pathlib import PureWindowsPath
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from farfield.adaptation.assessment import Assessment
from farfield.adaptation.round_record import RoundRecord
from farfield.adaptation.summary import (
    ENOUGH,
    advice,
    goal_progress,
    headline,
    plain_findings,
)
from farfield.adaptation.wording import as_count, outward
from farfield.core.errors import FarfieldError
from farfield.datasets.tags import NO_TAGS
from farfield.labels.answers import tag_set
from farfield.labels.label import SAMPLE, TRAIN, Label
from farfield.labels.matching import Matcher
from farfield.labels.merging import LabelState
from farfield.models.maps import as_png, heat
from farfield.trust.accuracy import Accuracy
from farfield.trust.suspects import MOST_SHOWN, suspect_groups

SMALL = 192
_MAP_SIDE = 160
Json = dict[str, Any]


class Galleries:
    def __init__(
        self, found: Assessment, matcher: Matcher, summary: list[str], asked: pd.DataFrame
    ) -> None:
        self.found, self.summary, self.target = found, summary, found.domains.target
        self.matcher, self._in_folders = matcher, found.in_folders
        self.featurizer = found.fitted.model.featurizer
        # Random and suggested samples take turns, so that the accuracy grows with the model.
        turns = zip_longest(*(part["row"] for _, part in asked.groupby(asked["purpose"] == TRAIN)))
        purposes = dict(zip(asked["row"], asked["purpose"], strict=True))
        self.queue = {int(row): purposes[row] for turn in turns for row in turn if row is not None}
        # A guess would bend a random sample's label toward the model, so no gallery shows one.
        self.hidden = [row for row, purpose in self.queue.items() if purpose != TRAIN]
        self.hidden += found.predictions.index.intersection(found.skipped).tolist()
        # Nor does it for a random label that has yet to answer for a tag.
        drawn, tags = found.table[found.table["purpose"] != TRAIN], set(found.classes)
        self.hidden += [
            row
            for row in drawn.index
            if (asked := found.labels[row].asked) and tags - tag_set(asked)
        ]

    def key(self, number: int) -> str:
        """What names a sample from one round to the next, when the rows may have changed."""
        if number >= len(self.target):
            return f"source {number}"
        return self.matcher.key(number)

    def state(self, labels: LabelState, record: RoundRecord, added: Iterable[str] = ()) -> Json:
        """`added` are further classes to offer, which may have no label yet."""
        found, counts, names_in = self.found, self.found.counts, self.found.task.names_in
        model, entries = found.fitted.model, labels.entries
        shown = self._in_folders | {
            row: entry.label.over(self._in_folders.get(row, Label("")))
            for row, entry in entries.items()
            if entry.name or row not in self._in_folders
        }
        in_folders = dict.fromkeys(label.name for label in self._in_folders.values())
        fixed = [*found.domains.classes, *(name for text in in_folders for name in names_in(text))]
        # Most labels answer the same tags, so each list of them is sent once.
        asked = {text: n for n, text in enumerate(dict.fromkeys(e.asked for e in shown.values()))}
        names = dict.fromkeys([*fixed, *added, *labels.added_classes])
        backbone = _last_name(model.about.get("backbone") or "your features")
        backbone += " and SigLIP 2" * bool(getattr(self.featurizer, "second", None))
        return self._figures | {
            "lineage": record.lineage,
            "revision": len(labels.history.records),
            "renames": [(each.old, each.new) for each in labels.history.renames.values()],
            "curve": record.curve,
            "classes": [
                {"name": name, "count": int(counts.get(name, 0)), "added": name not in fixed}
                for name in names
            ],
            "asked": list(asked),
            "labels": [
                self._named(row)
                | {"class": each.name, "purpose": each.purpose, "base": labels.base_of(row)}
                | {"asked": asked[each.asked]}
                for row, each in shown.items()
            ],
            "conflicts": [
                self._named(each.row) | {"class": each.name, "source": _last_name(each.source)}
                for each in labels.conflicts
            ],
            "details": f"The method is {found.fitted.method.name}, on "
            f"{backbone}. {found.fitted.method.summary}",
        }

    @cached_property
    def _figures(self) -> Json:
        found, measured = self.found, self.found.accuracy is not None
        return {
            "headline": headline(found),
            "advice": advice(found, bool(self.queue)),
            "findings": plain_findings(found),
            "goals": [
                {"text": line, "reached": line.endswith(ENOUGH)} for line in goal_progress(found)
            ],
            "goalLabels": self._goal_labels(),
            "summary": self.summary,
            "queue": [self.item(row) | {"purpose": purpose} for row, purpose in self.queue.items()],
            "totals": {name: len(self._by_model(name)) for name in ("unfamiliar", "mistakes")},
            "perClass": self._per_class() if measured else [],
            "confusion": json.loads(found.confusion.to_json(orient="split")) if measured else None,
            "tags": found.task.overlaps,
            "pictures": not self.target.are_features,
            "clips": self.featurizer.kind == "videos",
        }

    def _per_class(self) -> list[Json]:
        """Each class's recall and precision, counted and rounded as in the summary."""

        def cell(figure: Accuracy | None) -> list[str] | None:
            if figure is None:
                return None
            share = as_count(figure) or f"{figure.value:.0%} of {figure.count:,}"
            return [share, "{} to {}%".format(*outward(figure))]

        found = self.found
        return [
            {
                "class": row["class"],
                "figures": list(map(cell, found.class_figures[row["class"]])),
                "threshold": row.get("threshold"),
            }
            for row in json.loads(found.per_class.to_json(orient="records"))
        ]

    def _goal_labels(self) -> list[tuple[str, int]]:
        """For each goal, its class and the random labels that the model has seen. "" is any class.

        The page counts on from there, while the model learns or the page is away in the mail.
        """
        goals = self.found.fitted.threshold_fit.goals
        seen = [e.name for e in self.found.labels.values() if e.name and e.purpose == SAMPLE]
        named = [name for label in seen for name in self.found.task.names_in(label)]
        counts = [(name, named.count(name)) for name in goals.recall]
        return counts + [("", len(seen))] * (goals.accuracy is not None)

    def rows(self, gallery: str, labels: LabelState) -> list[int]:
        labeled = list(self._in_folders | labels.labels)
        if gallery in ("labels", "skipped"):
            skipped = {row for row, each in labels.labels.items() if not each.name}
            skipped -= self._in_folders.keys()
            return [row for row in labeled[::-1] if (row in skipped) == (gallery == "skipped")]
        if gallery == "conflicts":
            return list(dict.fromkeys(each.row for each in labels.conflicts))
        return self._by_model(self.as_fitted(gallery, labels), labeled)

    def as_fitted(self, gallery: str, labels: LabelState) -> str:
        """A class's gallery under the name that the model knows: it may have been renamed since."""
        classes = self.found.classes
        former = {f"class {labels.history.renamed(name, 0)}": f"class {name}" for name in classes}
        is_known = gallery.removeprefix("class ") in classes
        return gallery if is_known else former.get(gallery, gallery)

    def _by_model(self, gallery: str, labeled: Iterable[int] = ()) -> list[int]:
        if gallery == "mistakes":
            return self.found.mistakes["row"].tolist()
        table = self.found.predictions.drop(self.hidden)
        if gallery == "unfamiliar":
            flagged = -table["unfamiliar"][table["unfamiliar"] > 0.5]
            return list(dict.fromkeys([*self._group, *flagged.sort_values(kind="stable").index]))
        if gallery == "unsure":
            order = table["score"].drop(list(labeled), errors="ignore")
        elif self.found.task.overlaps:
            order = -table.get(f"score_{gallery.removeprefix('class ')}", table["score"][:0])
        else:
            order = -table["score"][table["class"] == gallery.removeprefix("class ")]
        return order.sort_values(kind="stable").index.tolist()

    @cached_property
    def _group(self) -> list[int]:
        """The typical rows of the plainest suspect group. Once it is named, the next one shows."""
        groups = suspect_groups(self.found.fitted.data)
        rows = self.found.predictions.index[groups[0] if groups else []]
        return rows[~rows.isin(self.hidden)][:MOST_SHOWN].tolist()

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
            return self._named(row) | said | self._tag(row) | {"doubted": mistake["doubted"]}
        if gallery == "unfamiliar" and row in self._group:
            return self.item(row) | {"grouped": True}
        if row in self.hidden or row not in (table := self.found.predictions).index:
            return self._named(row)
        said = {"guess": self.found.answers.at[row] or NO_TAGS, "score": table.at[row, "score"]}
        return self._named(row) | said | self._tag(row, gallery.partition("class ")[2])

    def _tag(self, row: int, name: str = "") -> Json:
        """With tags: the one that a tile and its map are about. By default it is the likeliest."""
        if not self.found.task.overlaps:
            return {}
        classes, scores = (
            self.found.classes,
            self._scores[self.found.predictions.index.get_loc(row)],
        )
        number = classes.index(name) if name in classes else int(scores.argmax())
        return {"tag": classes[number], "tagScore": float(scores[number])}

    @cached_property
    def _scores(self) -> np.ndarray:
        return self.found.predictions[[f"score_{name}" for name in self.found.classes]].to_numpy()

    def _class_of(self, number: int) -> str:
        if number < len(self.target):
            return self.found.labels[number].name
        return self.found.domains.source.classes[number - len(self.target)]

    def picture(self, number: int, size: int, kind: str = "JPEG") -> bytes:
        """Empty for features, and for a file that has gone."""
        sample, stream = self.found.domains.sample(number), io.BytesIO()
        with suppress(FarfieldError):
            if (pixels := self.featurizer.preview(sample.content, size)) is not None:
                Image.fromarray(pixels).save(stream, kind, quality=85, compress_level=1)
        return stream.getvalue()

    def map(self, row: int, name: str) -> bytes:
        """A see-through PNG of the class's evidence, to stretch over the sample's picture.

        It is empty for a sample whose guess is hidden, since a map would give the guess away.
        """
        model = self.found.fitted.model
        if row < len(self.target) and row not in self.hidden and name in model.classes:
            with suppress(FarfieldError):  # The file may have gone.
                sample = self.target.items[row]
                known = self.found.fitted.data.samples.views
                views = {view: values[[row]] for view, values in known.items()}
                grid = model.evidence(sample, model.classes.index(name), views)
                size = model.image_size(sample)
                height, width = (max(1, round(side * _MAP_SIDE / max(size))) for side in size)
                return as_png(heat(grid, (height, width)))
        return b""


def _last_name(path: str) -> str:
    """A path of any system without its folders, which are no business of the page's reader."""
    return PureWindowsPath(path).name
