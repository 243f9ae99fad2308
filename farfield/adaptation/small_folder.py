"""A small model's folder, and the table that sets the model beside the large one."""

import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from farfield.adaptation.assessment import Assessment
from farfield.adaptation.distilling import LINE, Distilled
from farfield.adaptation.folder import MODEL
from farfield.adaptation.summary import trust_sentences
from farfield.adaptation.wording import as_text, between
from farfield.core.errors import FarfieldError
from farfield.core.files import make_folder, together, write_text
from farfield.core.storage import read_description

REPORT = "comparison.txt"
_TITLE = "The small model beside the large one"
_TIMED = 5  # images
_UNLIKELY = 0.05
_LOW_AGREEMENT = 0.8


@dataclass(frozen=True)
class SideBySide:
    distilled: Distilled

    @cached_property
    def agreement(self) -> pd.Series:
        """Whether the two answer alike, for each sample that the small one has not learned from."""
        large, small = (self._answers(each) for each in self._both)
        return large == small

    @cached_property
    def lines(self) -> list[str]:
        columns = dict(zip(("large", "small"), map(_column, self._both), strict=True))
        table = pd.DataFrame(columns).to_string().splitlines()
        return [_TITLE, *table, *self._verdict(), *trust_sentences(self.distilled.small)]

    def metrics(self) -> dict[str, float | None]:
        """In percent."""
        accuracy, same = self.distilled.small.accuracy, self.agreement
        return {
            "small_accuracy": round(100 * accuracy.value, 2) if accuracy else None,
            "small_agreement": round(100 * float(same.mean()), 2) if len(same) else None,
        }

    @property
    def _both(self) -> tuple[Assessment, Assessment]:
        return self.distilled.large, self.distilled.small

    def _answers(self, found: Assessment) -> pd.Series:
        labeled = found.table["predicted"].loc[self.distilled.small.counted.index]
        return pd.concat([found.answers.loc[self.distilled.compared], labeled])

    def _verdict(self) -> list[str]:
        (large, small), same, said = self._both, self.agreement, []
        if len(same):
            said.append(
                f"They agree on {same.sum():,} of {len(same):,} images ({same.mean():.0%}) that "
                "the small model has not learned from."
            )
        rows = small.counted.index
        before, now = large.table["right"].loc[rows], small.table["right"].loc[rows]
        lost, won = int((before & ~now).sum()), int((now & ~before).sum())
        advice = "Keep the large model if you can, or add unlabeled images and distill again."
        if lost and binomtest(lost, lost + won, alternative="greater").pvalue <= _UNLIKELY:
            said.append(
                f"The small model is clearly worse: of {len(rows):,} random labels it misses "
                f"{lost} that the large one gets right, and gains {won}. {advice}"
            )
        elif len(same) and same.mean() < _LOW_AGREEMENT:
            said.append(f"That is low, so the small model may well be worse. {advice}")
        if small.accuracy is None:
            said.append(
                "Its accuracy is not measured, and the large model's does not hold for it. Label "
                "the images that `farfield adapt --check 50` draws, and distill again."
            )
        else:
            said.append(f"Both accuracies come from the same {len(rows):,} random labels.")
        return said


def _column(found: Assessment) -> dict[str, str]:
    model, accuracy = found.fitted.model, found.accuracy
    seconds = []
    for row in found.predictions.index[: _TIMED + 1]:
        start = time.perf_counter()
        model.predict([found.domains.target.items[row]])
        seconds.append(time.perf_counter() - start)
    return {
        "accuracy": f"{as_text(accuracy)}, {between(accuracy)}" if accuracy else "not measured",
        "size": f"{model.stored_size() / 1e6:,.1f} MB",
        "time for one image": f"{1000 * np.median(seconds):,.0f} ms",
    }


@dataclass(frozen=True)
class SmallFolder:
    path: Path

    def check_writable(self) -> None:
        """Refuse to replace files that `distill` did not write, such as the large model."""
        if self.path.exists() and not self.path.is_dir():
            raise FarfieldError(f"{self.path} is a file: name a folder for the small model")
        for name in (MODEL, REPORT):
            if (self.path / name).exists() and not _is_own(self.path / name):
                raise FarfieldError(
                    f"{self.path} holds a {name} that `distill` did not write: name another folder"
                )

    def save(self, found: SideBySide) -> None:
        text = "".join(f"{line}\n" for line in found.lines)
        self.check_writable()
        make_folder(self.path)
        with together(self.path) as new:
            found.distilled.model.save(new / MODEL)
            write_text(new / REPORT, text)


def _is_own(file: Path) -> bool:
    with suppress(FarfieldError, OSError):
        if file.name == MODEL:
            return read_description(file).get("about", {}).get("line") == LINE
        with file.open("rb") as stream:
            return stream.readline(200).strip() == _TITLE.encode()
    return False
