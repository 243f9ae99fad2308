"""A result in plain sentences: what the user has, how far to trust it, and what to do next."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from farfield.adaptation.assessment import Assessment
from farfield.core.errors import some_of
from farfield.labels.label import CHECK
from farfield.labels.merging import Conflict
from farfield.shallow.views import ViewProbe
from farfield.trust.accuracy import Accuracy
from farfield.trust.suspects import suspect_groups
from farfield.trust.thresholds import NEVER, labels_needed

_FAR_SHARES = 0.25  # the share of the predictions that would have to change class
_MOST_CLASSES_LISTED = 6


def sentences(found: Assessment) -> list[str]:
    parts = _made_of, _accuracy, _classes, _goals, _warnings, _scores
    return [sentence for part in parts for sentence in part(found)]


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
    noun, accuracy = found.fitted.model.featurizer.noun, found.accuracy
    sorted_ = f"{len(found.predictions):,} {noun} sorted into {len(found.classes)} classes."
    if accuracy is None:
        return f"{sorted_} The accuracy is not measured yet."
    return f"{sorted_} Accuracy: {accuracy.value:.0%}, {_between(accuracy)}."


def plain_findings(found: Assessment) -> list[str]:
    """What the random labels show, for a reader who knows none of the terms."""
    if not (accuracy := found.accuracy):
        return ["How often it is right is not known yet."]
    noun = found.fitted.model.featurizer.noun
    return [f"Of 100 {noun} it sorts about {100 * accuracy.value:.0f} correctly."]


def goal_progress(found: Assessment) -> list[str]:
    """A short line for each recall or accuracy that was asked for: how far its labels have come."""
    fit, held, lines = found.fitted.threshold_fit, found.fitted.held_out, []
    for name, share in [*fit.goals.recall.items(), ("", fit.goals.accuracy)]:
        if share is not None:
            among = held.labels == found.classes.index(name) if name else True
            have, needed = int((held.is_random & among).sum()), labels_needed(share)
            state = "reached" if have >= needed else f"{have} of {needed} random labels"
            lines.append(f"{name or f'{share:.0%} accuracy'}: {state}")
    return lines


def advice(found: Assessment, anything_left: bool) -> str:
    if not anything_left:
        return "Nothing more is suggested, but you can label or correct any of them."
    if found.accuracy is None:
        return "Next, label the suggested ones: they improve the model and measure it."
    if found.mistakes["doubted"].any():
        return "Next, look at the labels that the model doubts, under Mistakes, or go on labeling."
    return "Go on labeling until the accuracy is high and sure enough for you."


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}" if count else f"no {noun}s"


def _between(figure: Accuracy) -> str:
    return f"between {figure.low:.0%} and {figure.high:.0%}"


def _made_of(found: Assessment) -> Iterator[str]:
    noun, source = found.fitted.model.featurizer.noun, found.domains.source
    taught = [f"{len(source):,} source {noun}"] if len(source) else []
    by_name = any(isinstance(each, ViewProbe) for each in found.fitted.data.prelearned())
    if found.fitted.method.reads_views:
        taught += ["the teacher"] * bool(found.domains.teacher) + ["the class names"] * by_name
    labels = _counted(int((found.table["purpose"] != CHECK).sum()), "target label")
    yield (
        f"The model sorts the target's {len(found.predictions):,} {noun} into {len(found.classes)} "
        f"classes. It learned from {' and '.join(filter(None, [', '.join(taught), labels]))}."
    )
    if not taught and not (found.table["purpose"] != CHECK).any():
        yield "It has had nothing to learn from, so its answers mean nothing: label some samples."
    if len(source) and (added := sorted(set(found.classes) - set(source.classes))):
        yield f"Only the target has these classes: {', '.join(added)}."
    if unlearned := sorted(set(found.table["class"]) - set(found.classes)):
        yield (
            f"Only check labels have these classes, so the model can't give them: "
            f"{', '.join(unlearned)}. Label some that train."
        )


def _accuracy(found: Assessment) -> Iterator[str]:
    if not (accuracy := found.accuracy) or not found.largest_class:
        yield "Accuracy is unknown: label the random sample to measure it."
    else:
        purposes, (name, share) = set(found.counted["purpose"]), found.largest_class
        kind = f"{purposes.pop()} label" if len(purposes) == 1 else "random label"
        yield (
            f"Accuracy is {accuracy.value:.0%} on {_counted(accuracy.count, kind)}. If those were "
            f"drawn at random, it lies {_between(accuracy)} (95% interval). "
            f"Always answering {name!r} would score {share:.0%}."
        )
    if found.uncovered >= 0.02:
        cause = "came after" if found.domains.arrivals.any() else "is unlike"
        yield (
            f"About {found.uncovered:.0%} of the target {cause} the random labels, so they say "
            "nothing of it, and the interval is wider. Label a new random sample."
        )
    if found.copies:
        yield f"Not scored, as copies or group mates of training samples: {found.copies}."


def _classes(found: Assessment) -> Iterator[str]:
    if not found.accuracy:
        return
    table = found.per_class
    measured = table[table["labels"] > 0].nsmallest(_MOST_CLASSES_LISTED, "recall")
    figures = [
        f"{each['class']} {each['recall']:.0%} ({100 * each['recall_low']:.0f} to "
        f"{each['recall_high']:.0%})"
        for each in measured.to_dict("records")
    ]
    yield f"Recall, from the lowest: {', '.join(figures)}."
    if unseen := table["class"][table["labels"] == 0].tolist():
        yield f"No random label is of these classes, so their recall is unknown: {some_of(unseen)}."


def _goals(found: Assessment) -> Iterator[str]:
    fit, counted = found.fitted.threshold_fit, found.counted
    goals, thresholds = fit.goals, fit.thresholds
    rough = " It rests on labels that were not drawn at random, so take it as a guess."
    uncounted = " Check labels don't count for it." * bool((counted["purpose"] == CHECK).any())
    for name, share in goals.recall.items():
        assert thresholds is not None
        least = min(0.5, thresholds.claims[found.classes.index(name)])
        if missing := fit.missing.get(name):
            yield (
                f"A recall of {share:.0%} for {name!r} can't be promised yet. It needs {missing} "
                f"more labels of {name!r}, and the suggestions include likely ones.{uncounted}"
                + f" Until then, it is given from a score of {least:.2g}."
                * (least < 0.5)
            )
            continue
        said = (
            f"For a recall of {share:.0%}, {name!r} is given from a score of "
            f"{least:.2g}. That holds on average, "
            "not in each batch." + rough * (name in fit.not_random)
        )
        others = counted[counted["class"] != name]
        if cost := found.share(others["predicted"] == name):
            usual = found.share(others["likeliest"] == name)
            assert usual is not None
            said += (
                f" The cost: {cost.value:.0%} of the other samples are false alarms, against "
                f"{usual.value:.0%} without the threshold."
            )
        yield said
    if goals.accuracy is None or thresholds is None:
        return
    marked = found.predictions["review"]
    start = f"For {goals.accuracy:.0%} accuracy"
    if missing := fit.missing.get(""):
        yield (
            f"{start}, {missing} more sample labels are needed.{uncounted} "
            "Until then, review everything."
        )
    elif thresholds.review == NEVER:
        yield f"{start}, all is marked for review: even the surest answers are wrong too often."
    else:
        yield (
            f"{start} among the rest, {marked.sum():,} answers ({marked.mean():.0%}) are marked "
            "for review. That holds on average, not in each batch." + rough * ("" in fit.not_random)
        )


def _warnings(found: Assessment) -> Iterator[str]:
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
            f"{agreement.value:.0%} of them right. Check that each class means the same in both."
        )
    if doubted := int(found.mistakes["doubted"].sum()):
        yield f"The model doubts {doubted} of your labels: they come first among the mistakes."
    if groups := suspect_groups(fitted.data):
        yield (
            f"A group of {len(groups[0]):,} {fitted.model.featurizer.noun} look like each other, "
            "but like no known class. It may be a new class, or a known one that looks different "
            "here. Its typical members come first among the suggestions and under Unfamiliar."
        )
    if strange := int((found.predictions["unfamiliar"] > 0.5).sum()):
        share = strange / len(found.predictions)
        yield f"Flagged as unfamiliar, like no known class: {strange:,} ({share:.0%})."


def _scores(found: Assessment) -> Iterator[str]:
    if found.calibrated:
        against = "the measured accuracy" if found.accuracy else "how often held-out labels agree"
        yield f"Scores are calibrated: their mean is within 5 points of {against}."
    else:
        yield "Scores are not calibrated, as far as the labels can show: use them only to rank."
