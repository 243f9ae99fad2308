"""Figures in plain words."""

import math
from collections.abc import Iterable

from farfield.adaptation.assessment import Assessment
from farfield.trust.accuracy import Accuracy

_FEWEST_FOR_PERCENT = 50  # Fewer labels stand as counts.


def noun_of(found: Assessment) -> str:
    return found.fitted.model.featurizer.noun


def with_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}" if count else f"no {noun}s"


def answer_counts(counts: Iterable[tuple[str, int]]) -> str:
    """The quotes keep a class that is a number apart from its count."""
    return f"Its answers: {', '.join(f'{count:,} as {name!r}' for name, count in counts)}."


def outward(figure: Accuracy) -> tuple[int, int]:
    """The interval in percent, rounded so that it never says more than is known."""
    return math.floor(100 * figure.low + 1e-6), math.ceil(100 * figure.high - 1e-6)


def between(figure: Accuracy) -> str:
    return "between {}% and {}%".format(*outward(figure))


def as_count(figure: Accuracy) -> str:
    """Such as "8 of 8", where a percentage would overstate it. Weighted labels have no count."""
    hits = figure.value * figure.count
    is_small = figure.count < _FEWEST_FOR_PERCENT or round(100 * figure.value) in (0, 100)
    return f"{hits:,.0f} of {figure.count:,}" * (is_small and abs(hits - round(hits)) < 1e-6)


def as_text(figure: Accuracy) -> str:
    return as_count(figure) or f"{figure.value:.0%}"


def outcome(found: Assessment, figure: Accuracy, things: str, verb: str) -> str:
    if found.skipped:  # The labeled ones alone would flatter the model.
        return f"Of 100 {things} it {verb.format(between(figure).replace('%', ''))}."
    if count := as_count(figure):
        return f"In a random test it {verb.format(f'{count} {things}')}."
    return f"Of 100 {things} it {verb.format(f'about {100 * figure.value:.0f}')}."


def misses(found: Assessment, name: str) -> str:
    passed = int((~found.are(found.answers, name)).sum())
    if not passed or not (share := found.missed(name)):
        return ""
    among = f"among the {passed:,} that get another answer"
    likely, most = round(share.value * passed), math.ceil(share.high * passed)
    if not likely or found.skipped:
        return f" It may have missed up to {most:,}, {among}."
    return f" It has missed about {likely:,} {among}, and perhaps up to {most:,}."
