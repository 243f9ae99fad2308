"""What the labels say of a model: its accuracy, each class's figures, and its mistakes."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
import torch

from farfield.adaptation.domains import Domains
from farfield.adaptation.fitting import Fitted
from farfield.datasets.tags import SEPARATOR
from farfield.labels.label import CHECK, SAMPLE, TRAIN, Label, Labels
from farfield.shallow.neighbours import nearest
from farfield.trust.accuracy import Accuracy, arrival_weights, unlike_share

_CALIBRATED_WITHIN = 0.05
_DOUBT = 0.1  # a held-out score of a label's own class below which the model doubts it
NEAREST_SHOWN = 3


class Assessment:
    """`table` has a row for each label, with the answer of a model that did not learn from it.

    The labels that are `counted` are random, and no copy or group mate of theirs has trained.
    `skipped` are the rows that were drawn at random but have no label.
    """

    def __init__(
        self,
        fitted: Fitted,
        domains: Domains,
        labels: Labels,
        in_folders: Labels,
        groups: np.ndarray,
    ) -> None:
        """`groups` has a number for each sample of both domains, which its copies share."""
        self.fitted, self.domains, self.classes = fitted, domains, fitted.data.classes
        self.labels, self.in_folders, self.groups = labels, in_folders, groups
        rows = fitted.data.rows[fitted.data.is_target]
        self.predictions = fitted.model.answers(fitted.data.samples.views, rows)
        self.predictions.insert(0, "path", [domains.target.names[row] for row in rows])
        self.predictions.index = pd.Index(rows, name="row")
        self.task = fitted.model.task
        self.answers = self.predictions[self.task.column]
        self.skipped = rows[list(fitted.draw.skipped)].tolist()
        records = [
            (row, each.name, self._asked(each), each.purpose, groups[row])
            for row, each in labels.items()
            if each.name
        ]
        table = pd.DataFrame(records, columns=["row", "class", "asked", "purpose", "group"])
        self.table = self._with_answers(
            table[table["row"].isin(self.predictions.index)].set_index("row")
        )
        drawn = self.table.index.isin(fitted.data.rows[fitted.data.random_labels])
        random = (self.table["purpose"] != TRAIN) | drawn
        self.table["counted"] = random & (self.table["predicted"] != "") & ~(seen := self._seen())
        self.copies = int((random & seen).sum())
        self.counted, self.uncovered = self.table[self.table["counted"]].copy(), 0.0
        self.accuracy = None
        if len(self.counted):
            self._weigh()
            self.accuracy = self._share(
                self.counted["right"], self.skipped, self.skipped, self.uncovered
            )

    def _asked(self, label: Label) -> str:
        """A tag that a label gives was looked for, whatever the label says of that."""
        return label.asked and f"{label.asked}{SEPARATOR}{label.name}"

    def _with_answers(self, table: pd.DataFrame) -> pd.DataFrame:
        held = self.fitted.held_out
        columns = [f"score_{name}" for name in self.classes]
        checks = table.index[table["purpose"] == CHECK]
        # A label that sets a recall's threshold would not reach the one that the others set.
        scores = np.r_[
            np.nextafter(held.values, 0), self.predictions.loc[checks, columns].to_numpy()
        ]
        stated, rows = self.fitted.model.stated(scores), np.r_[held.rows, checks].astype(int)
        labels, asked = (table.loc[rows, column].to_numpy(object) for column in ("class", "asked"))
        answers = {
            "predicted": self.task.as_labels(stated[self.task.column], asked),
            "score": stated["score"],
            "own_score": self.task.label_scores(scores, labels, asked, self.classes),
        }
        table = table.join(pd.DataFrame(answers, rows)).fillna({"predicted": ""})
        said, labels = (table[column].to_numpy(str) for column in ("predicted", "class"))
        return table.assign(right=self.task.is_right(said, labels))

    def _seen(self) -> pd.Series:
        """Whether the model has learned from a sample's group, though its label was held out."""
        groups, is_check = self.table["group"], self.table["purpose"] == CHECK
        in_source = groups.isin(self.groups[len(self.domains.target) :])
        return in_source | (is_check & groups.isin(groups[~is_check]))

    def _weigh(self) -> None:
        skipped = {
            "purpose": list(self.fitted.draw.skipped.values()),
            "group": self.groups[self.skipped],
        }
        parts = self.counted[list(skipped)], pd.DataFrame(skipped, self.skipped)
        self._drawn = drawn = pd.concat([part for part in parts if len(part)])
        rows, arrivals = self.predictions.index, self.domains.arrivals
        places = rows.get_indexer(drawn.index)
        drawn["weight"], self.uncovered = arrival_weights(arrivals[rows], places)
        self.counted["weight"] = drawn["weight"]
        if not arrivals.any():  # With no record of growth, the features have to show it.
            others = rows.difference([*self.table.index, *self.skipped]).to_numpy()
            features = self.fitted.data.samples.features
            self.uncovered = unlike_share(features, drawn.index.to_numpy(), others)

    def next_drawn(self, check: int, sample: int, passed: Collection[int] = ()) -> dict[int, str]:
        """The purposes of the next random samples, by their places in `predictions`.

        The skipped ones come first, unless the user has just `passed` over them. At the end of a
        table, an answer to one would make all the empty rows before it look skipped too.
        """
        rows, draw = self.predictions.index.to_numpy(), self.fitted.draw
        again = {place: why for place, why in draw.skipped.items() if rows[place] not in passed}
        measured, taken = (np.searchsorted(rows, each.index) for each in (self.counted, self.table))
        places = draw.next_places(measured, taken, check + sample).tolist()
        new = dict(zip(places, [CHECK] * check + [SAMPLE] * sample, strict=False))
        return again | new if check + sample else {}

    def are(self, classes: pd.Series, name: str) -> pd.Series:
        """Which of these labels or answers count for this class."""
        return pd.Series(self.task.members(classes.to_numpy(object), name), classes.index)

    def recall(self, name: str) -> Accuracy | None:
        given, others = self._skipped_by_answer(name)
        found = self.counted["right"] | self.are(self.counted["predicted"], name)
        return self._share(found[self.are(self.counted["class"], name)], others, given)

    def precision(self, name: str) -> Accuracy | None:
        given, _ = self._skipped_by_answer(name)
        right = self.counted["right"] | self.are(self.counted["class"], name)
        return self._share(right[self.are(self.counted["predicted"], name)], given, given)

    def false_alarms(self, name: str) -> Accuracy | None:
        """The share of the other classes' samples that are given this class."""
        given, others = self._skipped_by_answer(name)
        rest = self.counted[self._covers(name) & ~self.are(self.counted["class"], name)]
        return self._share(self.are(rest["predicted"], name), others, given)

    def missed(self, name: str) -> Accuracy | None:
        """The share of this class among the samples that are given another."""
        _, others = self._skipped_by_answer(name)
        passed = self.counted[self._covers(name) & ~self.are(self.counted["predicted"], name)]
        return self._share(self.are(passed["class"], name), others, others, self.uncovered)

    def _covers(self, name: str) -> np.ndarray:
        return self.task.covers(self.counted["asked"].to_numpy(object), name)

    def _skipped_by_answer(self, name: str) -> tuple[list[int], list[int]]:
        """The skipped rows that are given this class, and the other skipped rows."""
        is_given = self.are(self.answers.loc[self.skipped], name)
        return is_given.index[is_given].tolist(), is_given.index[~is_given].tolist()

    def _share(
        self, hits: pd.Series, may_miss: list[int], may_hit: list[int], uncovered: float = 0
    ) -> Accuracy | None:
        """The share of true values in `hits`, which is about some of the counted labels.

        Its interval holds whatever the labels of the skipped rows would be: at its lower end those
        that `may_miss` are false, and at its upper end those that `may_hit` are true.
        """

        def including(rows: list[int], outcome: bool) -> Accuracy:
            drawn = self._drawn.loc[[*hits.index, *rows]]
            weights, groups = drawn["weight"].to_numpy(), drawn["group"].to_numpy()
            outcomes = np.r_[hits.to_numpy(bool), np.full(len(rows), outcome)]
            trained = float((drawn["purpose"] != CHECK).mean())
            return Accuracy.weighted(outcomes, weights, groups, uncovered, trained)

        if hits.empty:
            return None
        found = including([], False)
        low = including(may_miss, False).low if may_miss else found.low
        high = including(may_hit, True).high if may_hit else found.high
        return replace(found, low=min(low, found.low), high=max(high, found.high))

    @property
    def contested(self) -> int:
        """How many samples reach the thresholds of several classes."""
        if self.task.overlaps or not (thresholds := self.fitted.model.thresholds):
            return 0
        scores = self.predictions[[f"score_{name}" for name in self.classes]].to_numpy()
        return int(thresholds.contested(torch.tensor(scores)).sum())

    @property
    def disagreeing_copies(self) -> list[list[int]]:
        """The rows of each set of identical samples whose labels differ."""
        keys = np.array([self.domains.target.keys[row] for row in self.table.index], str)
        differ = self.table["class"].groupby(keys).transform("nunique").to_numpy() > 1
        return [sorted(part.index) for _, part in self.table[differ].groupby(keys[differ])]

    @cached_property
    def class_figures(self) -> dict[str, tuple[Accuracy | None, Accuracy | None]]:
        """Each class's recall and precision."""
        names = dict.fromkeys([*self.classes, *self.named_in(self.counted["class"])])
        return {name: (self.recall(name), self.precision(name)) for name in names}

    @cached_property
    def per_class(self) -> pd.DataFrame:
        counted, rows = self.counted, []
        for name, figures in self.class_figures.items():
            row: dict[str, object] = {
                "class": name,
                "labels": int(self.are(counted["class"], name).sum()),
            }
            for figure, found in zip(("recall", "precision"), figures, strict=True):
                values = (found.value, found.low, found.high) if found else (np.nan,) * 3
                row |= dict(zip((figure, f"{figure}_low", f"{figure}_high"), values, strict=True))
            rows.append(row)
        table, thresholds = pd.DataFrame(rows), self.fitted.model.tag_thresholds
        return table.assign(threshold=pd.Series(thresholds)) if thresholds else table

    def named_in(self, labels: pd.Series) -> list[str]:
        """The classes that these labels name, each once."""
        return list(
            dict.fromkeys(n for label in labels.unique() for n in self.task.names_in(label))
        )

    @cached_property
    def counts(self) -> pd.Series:
        """How many of the target's samples are given each class."""
        return self.task.counts(self.answers, self.classes)

    @property
    def confusion(self) -> pd.DataFrame:
        return self.task.confusion(self.counted, self.per_class["class"].tolist(), self.classes)

    @property
    def largest_class(self) -> tuple[str, float] | None:
        """The commonest class among the random labels, and its share."""
        if self.counted.empty:
            return None
        weights = self.counted.groupby("class")["weight"].sum()
        return str(weights.idxmax()), float(weights.max() / weights.sum())

    @property
    def calibrated(self) -> bool:
        """Whether random labels show that the mean score is the accuracy, within five points."""
        if not self.accuracy:
            return False
        right = self.counted["right"]
        smoothed = (right.sum() + 2) / (len(right) + 4)
        error = (smoothed * (1 - smoothed) / (len(right) + 4)) ** 0.5
        gap = abs(self.predictions["score"].mean() - self.accuracy.value)
        unknown = len(self.skipped) / (len(self.skipped) + len(self.counted))
        return bool(
            max(error, self.uncovered, unknown) <= _CALIBRATED_WITHIN and gap <= _CALIBRATED_WITHIN
        )

    @cached_property
    def mistakes(self) -> pd.DataFrame:
        """The labels that the model gets wrong without them, the surest mistake first."""
        wrong = self.table[(self.table["predicted"] != "") & ~self.table["right"]]
        wrong = wrong.sort_values("own_score", kind="stable")
        found = wrong[["class", "purpose", "predicted", "score"]].reset_index()
        found.insert(1, "path", [self.domains.target.names[row] for row in wrong.index])
        doubted = (wrong["own_score"] < _DOUBT) & np.array(
            [{*self.task.names_in(label)} <= {*self.classes} for label in wrong["class"]], bool
        )
        return found.assign(
            doubted=doubted.to_numpy(), nearest=self._nearest(wrong.index.to_numpy())
        )

    def _nearest(self, rows: np.ndarray) -> list[list[int]]:
        """The numbers of the nearest labeled samples, of either domain."""
        data = self.fitted.data
        known = data.rows[data.labels >= 0]
        if not len(rows) or not len(known):
            return [[] for _ in rows]
        found = nearest(
            data.samples.points(rows), data.features[data.labels >= 0], NEAREST_SHOWN + 1
        )
        return [
            [int(other) for other in known[places] if other != row][:NEAREST_SHOWN]
            for row, places in zip(rows, found[1], strict=True)
        ]
