"""The sentences of a summary that are about finding defects."""

from collections.abc import Iterator

from farfield.adaptation.assessment import Assessment
from farfield.adaptation.wording import (
    answer_counts,
    as_count,
    as_text,
    between,
    misses,
    noun_of,
    outcome,
)
from farfield.core.errors import some_of
from farfield.methods.inspection.nearest_patch import Calibration, NearestPatch
from farfield.shallow.outliers import good_samples_needed
from farfield.tasks.inspection import ANOMALOUS


def flagged(found: Assessment) -> str:
    count = found.are(found.answers, ANOMALOUS).sum()
    return f"{count:,} of {len(found.predictions):,} {noun_of(found)} are flagged as defective."


def findings(found: Assessment) -> Iterator[str]:
    if not found.accuracy:
        return
    if recall := found.recall(ANOMALOUS):
        things = f"defective {noun_of(found)}"
        yield outcome(found, recall, things, "finds {}") + misses(found, ANOMALOUS)
    else:
        yield "No random label is of a defect, so the share of defects that it finds is unknown."
    if alarms := found.false_alarms(ANOMALOUS):
        among = "good" if as_count(alarms) else "of the good"
        yield f"False alarms: {as_text(alarms)} {among} {noun_of(found)} ({between(alarms)})."


def _answers(found: Assessment) -> Iterator[str]:
    counts = found.counts
    listed = answer_counts((name, counts[name]) for name in found.classes)
    yield f"{flagged(found)} {listed}"


def _made_of(found: Assessment) -> Iterator[str]:
    labels, noun = found.fitted.data.labels, noun_of(found)
    good, defects = int((labels == 0).sum()), int((labels > 0).sum())
    if defects:
        yield (
            f"It learned from {good:,} good {noun} and {defects:,} defective. A defect that is "
            f"like no labeled kind is {ANOMALOUS!r}, which counts as right for any kind."
        )
    else:
        yield (
            f"It learned from {good:,} good {noun} alone, and whatever differs from them is "
            f"{ANOMALOUS!r}. Label a few defects to teach it which differences matter, and their "
            "kinds."
        )


def _calibration(found: Assessment) -> tuple[Calibration, float]:
    method = found.fitted.method
    assert isinstance(method, NearestPatch)
    return found.fitted.data.once(method.calibration)[1], method.settings.false_alarms


def _promise(found: Assessment) -> Iterator[str]:
    (calibration, share), noun = _calibration(found), noun_of(found)
    needed, count, limit = good_samples_needed(share), calibration.labeled, f"{100 * share:g}%"
    if calibration.is_shifted and count < needed:
        yield (
            f"The good {noun} are of another domain than the target, so at most {limit} false "
            f"alarms can't be promised. The target's likely good {noun} stand in for them, which "
            f"works only if most of it is good. Label {needed - count} more good {noun} of the "
            "target to restore the promise."
        )
    elif count < needed:
        yield (
            f"At most {limit} false alarms can't be promised yet: that needs {needed} good {noun}, "
            f"so {needed - count} more. Until then, expect up to {1 / (count + 1):.0%}."
        )
    elif found.fitted.threshold_fit.goals.recall:
        yield f"The recall that you asked for comes first, so false alarms may exceed {limit}."
    else:
        whose = " of the target" * calibration.is_shifted
        yield (
            f"The threshold is set to flag at most {limit} of the good {noun}, by cross-validation "
            f"on {count:,} good {noun}{whose}. That holds on average, for {noun} that are "
            "made like those."
        )
    is_flagged = found.are(found.answers, ANOMALOUS)
    if (
        is_flagged.mean() > max(0.5, 2 * share)
        and not calibration.is_shifted
        and not found.accuracy
    ):
        yield (
            "Most of the target is flagged. If most of it is good, it is of another domain than "
            f"the good {noun}: label {needed} good {noun} of its random sample."
        )


def _suspects(found: Assessment) -> Iterator[str]:
    if len(rows := _calibration(found)[0].suspects):
        target = len(found.domains.target)
        names = [
            found.domains.sample(row).path
            or (f"row {row}" if row < target else f"source row {row - target}")
            for row in rows.tolist()
        ]
        yield (
            f"Given as good, but plainly unlike the other good {noun_of(found)}, and so left out: "
            f"{some_of(names, 10)}. Remove or relabel each that has a defect. If it is good, add "
            "more like it."
        )


OPENING = _answers, findings, _made_of, _suspects, _promise
