"""A result in plain sentences: what the user has, how far to trust it, and what to do next."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from farfield.adaptation import defects, tag_summary
from farfield.adaptation.assessment import Assessment
from farfield.adaptation.wording import (
    answer_counts,
    as_count,
    as_text,
    between,
    misses,
    noun_of,
    outcome,
    with_count,
)
from farfield.core.errors import some_of
from farfield.labels.label import CHECK, TRAIN
from farfield.labels.merging import Conflict
from farfield.shallow.views import ViewProbe
from farfield.tasks.inspection import Inspection
from farfield.tasks.single_label import SingleLabel
from farfield.tasks.tags import Tags
from farfield.trust.suspects import suspect_groups
from farfield.trust.thresholds import NEVER, labels_needed

_FAR_SHARES = 0.25  # the share of the predictions that would have to change class
_MOST_CLASSES_LISTED = 6
_NARROW = 0.1  # An interval of this width needs four times the labels to become half as wide.
Part = Callable[[Assessment], Iterator[str]]
ENOUGH = "enough labels"
_GUESS = " It rests on labels that are not a whole random sample, so take it as a guess."


class Telling(NamedTuple):
    """The parts of a summary that depend on the task."""

    headline: Callable[[Assessment], str]
    findings: Part
    opening: Sequence[Part]
    warnings: Sequence[Part]


def sentences(found: Assessment) -> list[str]:
    """The plain sentences come first, and those with the field's terms after them."""
    own = _telling(found)
    parts = (
        *own.opening,
        _accuracy,
        _gaps,
        _recalls,
        _recall_goals,
        _joint_recalls,
        _accuracy_goal,
        *own.warnings,
        _scores,
    )
    return [sentence for part in parts for sentence in part(found)]


def trust_sentences(found: Assessment) -> list[str]:
    """What the labels show of each class, of the goals and of the scores."""
    parts = _telling(found).findings, _gaps, _recalls, _recall_goals, _accuracy_goal, _scores
    return [sentence for part in parts for sentence in part(found)]


def _telling(found: Assessment) -> Telling:
    return {
        SingleLabel.name: Telling(
            _sorted,
            _findings,
            (_made_of, _unlearned, _class_counts, _findings),
            (_mismatch, _doubts, _groups, _unfamiliar),
        ),
        Inspection.name: Telling(
            defects.flagged,
            defects.findings,
            (*defects.OPENING, _unlearned),
            (_doubts, _unfamiliar),
        ),
        Tags.name: Telling(
            tag_summary.tagged,
            tag_summary.findings,
            (_made_of, _unlearned, tag_summary.answers, tag_summary.findings),
            (*tag_summary.WARNINGS, _doubts, _unfamiliar),
        ),
    }[found.task.name]


def conflict_sentences(conflicts: Sequence[Conflict]) -> list[str]:
    shown = [
        f"{each.stored.path or f'row {each.row}'} stays {each.stored.name or 'unlabeled'}, and "
        f"does not become {each.name or 'unlabeled'}"
        for each in conflicts
    ]
    return [
        f"Labels in conflict with a newer change: {len(shown)} ({some_of(shown, 3)}). Decide them "
        "at the desk, or edit label_conflicts.csv and give it to --labels."
    ] * bool(shown)


def headline(found: Assessment) -> str:
    accuracy, sorted_ = found.accuracy, _telling(found).headline(found)
    if accuracy is None:
        return f"{sorted_} The accuracy is not measured yet."
    if found.skipped:
        return f"{sorted_} Accuracy: {between(accuracy)}, with {len(found.skipped)} skipped."
    return f"{sorted_} Accuracy: {as_text(accuracy)}, {between(accuracy)}."


def _sorted(found: Assessment) -> str:
    return f"{len(found.predictions):,} {noun_of(found)} sorted into {len(found.classes)} classes."


def plain_findings(found: Assessment) -> list[str]:
    """What the random labels show, for a reader who knows none of the terms."""
    return [*_telling(found).findings(found)] or ["How often it is right is not known yet."]


def goal_progress(found: Assessment) -> list[str]:
    """A short line for each recall or accuracy that was asked for: how far its labels have come."""
    fit, lines = found.fitted.threshold_fit, []
    for name, share in [*fit.goals.recall.items(), ("", fit.goals.accuracy)]:
        if share is None:
            continue
        have, needed = fit.random[name], labels_needed(share)
        state = f"{have} of {needed} random labels"
        if have >= needed:
            state = ENOUGH if name or not _reviews_all(found) else "all must still be reviewed"
        lines.append(f"{name or f'{share:.0%} accuracy'}: {state}")
    return lines


def advice(found: Assessment, anything_left: bool) -> str:
    """What to do next, or that the user can stop."""
    fit, accuracy = found.fitted.threshold_fit, found.accuracy
    if not anything_left:
        return "You can stop: nothing more is suggested. Any label can still be corrected."
    if accuracy is None:
        return "Next, label the suggested ones: they improve the model and measure it."
    if fit.missing or fit.not_random:
        return "Go on labeling until each goal has its random labels."
    if found.mistakes["doubted"].any() and accuracy.high - accuracy.low > _NARROW:
        return "Next, look at the labels that the model doubts, under Mistakes, or go on labeling."
    if _reviews_all(found):
        return "Go on labeling until some answers need no review, or ask for a lower accuracy."
    if (fit.goals.recall or fit.goals.accuracy) and not found.skipped:
        return "You can stop: each goal has its labels. More would narrow the ranges."
    if accuracy.high - accuracy.low <= _NARROW:
        return "You can stop: the accuracy is known to within 10 points. More labels may raise it."
    return (
        f"The accuracy may be as low as {accuracy.low:.0%}. To know it better, go on labeling"
        + ", the skipped ones too" * bool(found.skipped)
        + "."
    )


def nothing_learned(found: Assessment) -> str:
    """Why the model's answers mean nothing, if they do."""
    if _teachers(found) or (found.table["purpose"] != CHECK).any():
        return ""
    backbone = found.fitted.model.about.get("backbone")
    cause = f"the backbone {backbone} reads no text" if backbone else "features come with no text"
    return f"{cause}, so the class names give the model nothing to learn from"


def _reviews_all(found: Assessment) -> bool:
    thresholds = found.fitted.model.thresholds
    return thresholds is not None and thresholds.review == NEVER


def _teachers(found: Assessment) -> list[str]:
    """What the model learned from, apart from the target's labels."""
    source = found.domains.source
    taught = [f"{len(source):,} source {noun_of(found)}"] if len(source) else []
    by_name = any(isinstance(each, ViewProbe) for each in found.fitted.data.prelearned())
    if found.fitted.method.reads_views:
        taught += ["the teacher"] * bool(found.domains.teacher) + ["the class names"] * by_name
    return taught


def _made_of(found: Assessment) -> Iterator[str]:
    source, taught = found.domains.source, ", ".join(_teachers(found))
    labels = with_count(int((found.table["purpose"] != CHECK).sum()), "target label")
    samples, count = f"{len(found.predictions):,} {noun_of(found)}", len(found.classes)
    job = f"sorts {samples} into {count} classes"
    if found.task.overlaps:
        job = f"checks {samples} for {with_count(count, 'tag')}"
    yield f"The model {job}. It learned from {' and '.join(filter(None, [taught, labels]))}."
    if cause := nothing_learned(found):
        yield f"Its answers mean nothing until you label some samples: {cause}."
    known = found.named_in(pd.Series(source.classes))
    if len(source) and (added := sorted(set(found.classes) - set(known))):
        yield f"Only the target has these classes: {', '.join(added)}."


def _unlearned(found: Assessment) -> Iterator[str]:
    if unlearned := sorted(set(found.named_in(found.table["class"])) - set(found.classes)):
        yield (
            f"Only check labels have these classes, so the model can't give them: "
            f"{', '.join(unlearned)}. Label some that train."
        )


def _class_counts(found: Assessment) -> Iterator[str]:
    counts = found.predictions["class"].value_counts()
    yield answer_counts(counts.items())
    if never := [name for name in found.classes if name not in counts]:
        yield f"It never answers {some_of([repr(name) for name in never])}."


def _findings(found: Assessment) -> Iterator[str]:
    if not found.accuracy:
        return
    yield outcome(found, found.accuracy, noun_of(found), "sorts {} correctly")
    for name in _watched(found):
        if recall := found.recall(name):
            finds = outcome(found, recall, f"{name!r} {noun_of(found)}", "finds {}")
            yield finds + misses(found, name)


def _watched(found: Assessment) -> list[str]:
    """The classes with a goal. Without one: both of two classes, or the one that is found least."""
    if goals := found.fitted.threshold_fit.goals.recall:
        return list(goals)
    if len(found.classes) == 2:
        return found.classes
    return found.per_class.query("recall < 1").nsmallest(1, "recall")["class"].tolist()


def _accuracy(found: Assessment) -> Iterator[str]:
    if not (accuracy := found.accuracy) or not found.largest_class:
        yield (
            "Accuracy is unknown: label the random sample to measure it."
            + " If you drew your own labels at random, give them the purpose `sample`."
            * bool((found.table["purpose"] == TRAIN).any())
        )
        return
    purposes, (name, share) = set(found.counted["purpose"]), found.largest_class
    passed_over = int((found.counted["purpose"] == TRAIN).sum())
    kind = f"{purposes.pop()} label" if len(purposes) == 1 else "random label"
    figure = f"{accuracy.value:.0%} on"
    if as_count(accuracy):
        figure = f"{accuracy.value * accuracy.count:,.0f} of"
    yield (
        f"Accuracy is {figure} {with_count(accuracy.count, kind)}. If those were "
        f"drawn at random, it lies {between(accuracy)} (95% interval). "
        f"Always answering {name!r} would score {share:.0%}."
    )
    if passed_over:
        yield (
            f"Among those are {passed_over} of your `train` labels, since the random draw picked "
            f"their {noun_of(found)} too."
        )


def _gaps(found: Assessment) -> Iterator[str]:
    """What the random labels leave out."""
    noun = noun_of(found)
    if found.skipped:
        yield (
            f"Random {noun} that were skipped or left out: {len(found.skipped)}. Each interval "
            "allows for the model being wrong on all of them. They are asked for again: label "
            "them to narrow it."
        )
    if found.uncovered >= 0.02:
        cause = "came after" if found.domains.arrivals.any() else "is unlike"
        yield (
            f"About {found.uncovered:.0%} of the target {cause} the random labels, so they say "
            "nothing of it, and the interval is wider. Label a new random sample."
        )
    if found.copies:
        yield (
            f"Random labels that don't count: {found.copies}. The model has learned from copies "
            f"or near copies of their {noun}, or from others of their group."
        )
    if copies := found.disagreeing_copies:
        names = found.domains.target.names
        shown = [" = ".join(names[row] or f"row {row}" for row in rows[:3]) for rows in copies]
        yield f"Identical {noun} have different labels: {some_of(shown, 3)}. Correct one of each."


def _recalls(found: Assessment) -> Iterator[str]:
    if not found.accuracy:
        return
    table = found.per_class
    lowest = table[table["labels"] > 0].nsmallest(_MOST_CLASSES_LISTED, "recall")["class"]
    figures = [
        f"{as_text(recall)} for {name!r} ({between(recall)})"
        for name in lowest
        if (recall := found.recall(name))
    ]
    if figures:
        yield f"Recall, the share of a class that is found, from the lowest: {', '.join(figures)}."
    if unseen := table["class"][table["labels"] == 0].tolist():
        yield f"No random label is of these classes, so their recall is unknown: {some_of(unseen)}."


def _without_checks(found: Assessment) -> str:
    return " Check labels don't count for it." * bool((found.counted["purpose"] == CHECK).any())


def _recall_goals(found: Assessment) -> Iterator[str]:
    fit = found.fitted.threshold_fit
    for name, share in fit.goals.recall.items():
        assert fit.thresholds is not None
        least = fit.thresholds.claims[found.classes.index(name)]
        least = least if found.task.overlaps else min(0.5, least)
        if name in found.task.sought:  # It is whatever the first class is not.
            least = 1 - fit.thresholds.passes
        if missing := fit.missing.get(name):
            yield (
                f"A recall of {share:.0%} for {name!r} can't be promised yet. It needs {missing} "
                f"more labels of {name!r}, and the suggestions include likely ones."
                + _without_checks(found)
                + f" Until then, a score of {least:.2g} is enough for it." * (least < 0.5)
            )
        else:
            yield (
                f"For a recall of {share:.0%}, a score of {least:.2g} is enough for {name!r}. "
                "That holds on average, not in each batch."
                + _GUESS * (name in fit.not_random or bool(found.skipped))
                + _false_alarms(found, name)
            )


def _false_alarms(found: Assessment, name: str) -> str:
    if not (cost := found.false_alarms(name)):
        return ""
    return (
        f" The cost is false alarms: {as_text(cost)} {'' if as_count(cost) else 'of the '}other "
        f"{noun_of(found)} ({between(cost)})."
    )


def _joint_recalls(found: Assessment) -> Iterator[str]:
    goals = found.fitted.threshold_fit.goals.recall
    if len(goals) < 2:
        return
    every = "both" if len(goals) == 2 else "all"
    if contested := found.contested:
        yield (
            f"The model alone can't meet {every} recalls: more than one of their classes claims "
            f"{contested:,} of the {noun_of(found)}. Those are marked for review, and the recalls "
            "hold only if a person decides them."
        )
    elif any((r := found.recall(name)) is None or r.low < goal for name, goal in goals.items()):
        yield f"The labels are too few to show that the model meets {every} recalls at once."


def _accuracy_goal(found: Assessment) -> Iterator[str]:
    fit = found.fitted.threshold_fit
    if fit.goals.accuracy is None:
        return
    marked, start = found.predictions["review"], f"For {fit.goals.accuracy:.0%} accuracy"
    if missing := fit.missing.get(""):
        yield (
            f"{start}, {missing} more sample labels are needed.{_without_checks(found)} "
            "Until then, review everything."
        )
    elif _reviews_all(found):
        yield (
            f"{start}, all is marked for review: the labels don't show that even the surest "
            "answers are right so often."
        )
    else:
        yield (
            f"{start} among the rest, {marked.sum():,} of {len(marked):,} answers are marked for "
            "review. That holds on average, not in each batch." + _GUESS * ("" in fit.not_random)
        )


def _mismatch(found: Assessment) -> Iterator[str]:
    fitted, source = found.fitted, Counter(found.domains.source.classes)
    if source and fitted.data.shares is None:
        before = np.array([source[name] for name in found.classes]) / source.total()
        now = found.predictions["class"].value_counts(normalize=True)
        change = now.reindex(found.classes, fill_value=0).to_numpy() - before
        # A small target's shares stray by chance.
        if change.clip(0).sum() > _FAR_SHARES + (len(before) / len(found.predictions)) ** 0.5 / 4:
            name = found.classes[most := int(change.argmax())]
            yield (
                f"The predicted class shares are far from the source's: {now[name]:.0%} {name!r}, "
                f"against {before[most]:.0%} there. If that is not so in the target, the shift has "
                "misled the model: label some samples, or give the true shares with --shares."
            )
    if (agreement := fitted.agreement) and agreement.high < max(0.6, 1 / len(found.classes) + 0.15):
        yield (
            "Your labels contradict the source model: without them it gets only "
            f"{as_text(agreement)} right. Check that each class means the same in both."
        )


def _doubts(found: Assessment) -> Iterator[str]:
    if doubted := int(found.mistakes["doubted"].sum()):
        yield f"The model doubts {doubted} of your labels: the page shows them under Mistakes."


def _groups(found: Assessment) -> Iterator[str]:
    if groups := suspect_groups(found.fitted.data):
        yield (
            f"A group of {len(groups[0]):,} {noun_of(found)} look like each other, "
            "but like no known class. It may be a new class, or a known one that looks different "
            "here. Its typical members come first among the suggestions and under Unfamiliar."
        )


def _unfamiliar(found: Assessment) -> Iterator[str]:
    if strange := int((found.predictions["unfamiliar"] > 0.5).sum()):
        share = strange / len(found.predictions)
        yield f"Flagged as unfamiliar, like no known class: {strange:,} ({share:.0%})."


def _scores(found: Assessment) -> Iterator[str]:
    if found.calibrated:
        yield "A score can be read as the chance of being right, on average: it is calibrated."
    else:
        yield "Use the scores only to rank: they are not calibrated, or too few labels show it."
