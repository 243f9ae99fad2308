"""The sentences of a summary that are about tags."""

from collections.abc import Iterator

from farfield.adaptation.assessment import Assessment
from farfield.adaptation.wording import as_text, between, noun_of, outcome, with_count
from farfield.core.errors import some_of

_MOST_LISTED, _WEAKEST_LISTED = 20, 6


def tagged(found: Assessment) -> str:
    tags = with_count(len(found.classes), "tag")
    return f"{len(found.answers):,} {noun_of(found)} checked for {tags}.{_single_tags(found)}"


def _single_tags(found: Assessment) -> str:
    """With many tags few answers are wholly right, so the accuracy alone would mislead."""
    if not found.accuracy:
        return ""
    hits, missed, wrong = found.confusion.sum()
    if not hits + missed:
        return f" The random labels have no tags, and it gives {with_count(wrong, 'wrong one')}."
    return (
        f" In the random labels it finds {hits:,} of {hits + missed:,} tags, and gives "
        f"{with_count(wrong, 'wrong one')}."
    )


def answers(found: Assessment) -> Iterator[str]:
    counts = found.counts.sort_values(ascending=False, kind="stable")
    listed = [f"{name} ({count:,})" for name, count in counts.items() if count]
    if bare := int((found.answers == "").sum()):
        listed.insert(0, f"no tag ({bare:,})")
    yield f"Its answers: {some_of(listed, _MOST_LISTED)}."
    if never := [repr(name) for name, count in counts.items() if not count]:
        yield f"It never gives {some_of(never)}."


def findings(found: Assessment) -> Iterator[str]:
    if found.accuracy:
        yield _single_tags(found).strip()
        whole = outcome(found, found.accuracy, noun_of(found), "gets every tag right in {}")
        yield f"{whole} That is its accuracy."


def precisions(found: Assessment) -> Iterator[str]:
    if not found.accuracy:
        return
    lowest = found.per_class.dropna(subset="precision").nsmallest(_WEAKEST_LISTED, "precision")
    figures = [
        f"{name} {as_text(precision)} ({between(precision)})"
        for name in lowest["class"]
        if (precision := found.precision(name))
    ]
    if figures:
        yield f"Precision, how often a given tag is right, from the lowest: {', '.join(figures)}."


def not_asked(found: Assessment) -> Iterator[str]:
    asked = found.table["asked"].to_numpy(object)
    gaps = {name: int((~found.task.covers(asked, name)).sum()) for name in found.classes}
    if listed := [f"{name} ({count:,})" for name, count in gaps.items() if count]:
        yield (
            f"Some labels say nothing of these tags, which were not asked for then: "
            f"{some_of(listed)}. They count for their other tags only."
        )


def unverified(found: Assessment) -> Iterator[str]:
    """Names alone rank the samples, but can't tell how common a tag is."""
    data = found.fitted.data
    assert data.tags is not None
    if guessed := [
        n for n, has in zip(found.classes, (data.tags == 1).any(0), strict=True) if not has
    ]:
        yield (
            f"No label has these tags yet, so how often they are given is a guess: "
            f"{some_of(guessed)}. The suggestions include likely examples."
        )


WARNINGS = precisions, not_asked, unverified
