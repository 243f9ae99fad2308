"""Whether new files differ from the target that a model was made for."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from farfield.core.errors import FarfieldError
from farfield.core.linear import unit_length
from farfield.datasets.training_set import Views
from farfield.shallow.neighbours import at_most
from farfield.trust.two_samples import compare_samples

FEWEST_FILES, _MOST_KEPT, _MOST_COMPARED = 5, 400, 600
_FALSE_ALARMS = 0.01
_SMALLEST_CHANGE = 0.01  # With many files, any trifle would be significant.


@dataclass(frozen=True)
class Drift:
    """What `farfield.drift` found.

    Attributes
    ----------
    drifted : bool
    p_value : float
        How often files of the model's own target would differ as much by chance.
    shares : pandas.DataFrame
        For each `class`, its share of the predictions `before` and `now`.
    files : pandas.DataFrame
        `row`, `path`, `class` (or `tags`) and `change` of each new file, the most changed first.
    summary : list of str
        All of this in plain sentences.
    """

    drifted: bool
    p_value: float
    shares: pd.DataFrame
    files: pd.DataFrame
    summary: list[str]

    def __repr__(self) -> str:
        return "\n".join(self.summary)


@dataclass(frozen=True)
class Reference:
    """What a model remembers of its target: some samples' views, and the predicted shares."""

    views: Views
    shares: np.ndarray

    @classmethod
    def of(cls, views: Views, rows: np.ndarray, shares: np.ndarray) -> "Reference":
        kept = at_most(rows, _MOST_KEPT, "reference")
        return cls({name: unit_length(v[kept]).astype("f2") for name, v in views.items()}, shares)

    def compare(self, views: Views, answers: pd.DataFrame, now: pd.Series) -> Drift:
        """`answers` has the new files' `row`, `path` and answer, and `now` each class's share."""
        known = len(next(iter(self.views.values())))
        if min(known, len(answers)) < FEWEST_FILES:
            raise FarfieldError(
                f"a drift check needs {FEWEST_FILES} or more files on each side, and there are "
                f"{len(answers)} new ones and {known} of the model's target"
            )
        rows = at_most(np.arange(len(answers)), _MOST_COMPARED, "drift")
        found = compare_samples(list(self.views.values()), [views[n][rows] for n in self.views])
        shares = pd.DataFrame({"class": now.index, "before": self.shares, "now": now.to_numpy()})
        files = answers.assign(change=self._changes(views))
        files = files.sort_values("change", ascending=False, ignore_index=True)
        drifted = found.p_value <= _FALSE_ALARMS and found.size >= _SMALLEST_CHANGE
        return Drift(drifted, found.p_value, shares, files, _sentences(drifted, shares, files))

    def _changes(self, views: Views) -> np.ndarray:
        """Each file's distance to the nearest of the target, where 1 is usual within the target."""
        total = 0.0
        for name, kept in self.views.items():
            known = unit_length(kept.astype(np.float32))
            among = known @ known.T - 2 * np.eye(len(known))
            usual = max(1e-4, float(np.mean(1 - among.max(1))))
            blocks = np.array_split(views[name], len(views[name]) // 8192 + 1)
            nearest = np.concatenate([(unit_length(b) @ known.T).max(1) for b in blocks])
            total = total + (1 - nearest).clip(0) / usual
        return np.sqrt(total / len(self.views))


def _sentences(drifted: bool, shares: pd.DataFrame, files: pd.DataFrame) -> list[str]:
    said = [
        f"Drift: these {len(files):,} files differ from the target that the model was made for. "
        "Its stated accuracy may no longer hold: adapt it to them, with some random labels."
        if drifted
        else f"No drift found: these {len(files):,} files look like the target that the model was "
        "made for."
    ]
    moved = shares.loc[(shares["now"] - shares["before"]).abs().nlargest(8).index]
    changes = (f"{name} {before:.0%} → {now:.0%}" for name, before, now in moved.to_numpy())
    said.append(f"Predicted class shares, before and now: {', '.join(changes)}.")
    names = [path or f"row {row}" for row, path in files[["row", "path"]].head(5).to_numpy()]
    return [*said, f"Most changed: {', '.join(names)}."]
