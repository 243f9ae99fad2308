"""Who leads a comparison, and how sure that is: a row of the table that opens the report."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from farfield.core.errors import some_of
from farfield.core.tables import repeat_column

_TIE = 0.05  # points: nearer than this, two scores are level at the report's one decimal


def paired_interval(differences: np.ndarray) -> tuple[float, float]:
    """Student's 95% interval for the mean of two or more differences."""
    count, mean = len(differences), differences.mean()
    half = stdtrit(count - 1, 0.975) * differences.std(ddof=1) / np.sqrt(count)
    return mean - half, mean + half


@dataclass(frozen=True)
class Lead:
    leader: str
    margin: str
    certainty: str


def who_leads(runs: pd.DataFrame, value: str, unit: str) -> Lead:
    """The highest mean. It is called better only if a paired interval over the repeats says so."""
    repeat = repeat_column(runs)
    repeats = runs.pivot_table(value, repeat, "method", sort=False)
    means = repeats.mean().sort_values(ascending=False, kind="stable")
    first, level = means.index[0], means.index[means.iloc[0] - means < _TIE].tolist()
    leader = f"{first}, {means[first]:.1f}{unit}"
    if len(means) == 1:
        return Lead(leader, "–", "There is no other method.")
    if len(level) == len(means):
        return Lead(leader, f"level with {some_of(level[1:], 3)}", "It is a tie.")
    if level[1:]:
        leader += f", tied with {some_of(level[1:], 3)}"
    second = means.index[len(level)]
    gap = means[first] - means[second]
    margin = f"{gap:.1f} points over {second}"
    differences = (repeats[first] - repeats[second]).dropna().to_numpy()
    if len(differences) < 2:
        return Lead(leader, margin, "One run can't tell: list several seeds.")
    low, high = paired_interval(differences)
    judgement = "It is better" if low > 0 else "It may be chance"
    interval = f"{low:.1f} to {high:.1f} points, over {len(differences)} {repeat}s"
    return Lead(leader, margin, f"{judgement}: {interval}.")


def count_wins(scores: pd.DataFrame, keys: list[str], value: str) -> str:
    """Who has the best score for each value of `keys`. A tie counts once, for all who share it."""
    leaders = Counter(
        tuple(sorted(own["method"][own[value].max() - own[value] < _TIE]))
        for _, own in scores.groupby(keys)
    )
    alone, tied = list[str](), list[str]()
    for names, count in leaders.most_common():
        (tied if names[1:] else alone).append(f"{' and '.join(names)} in {count}")
    parts = {"Best alone": alone, "Tied for best, with the same score": tied}
    return " ".join(f"{title}: {'; '.join(wins)}." for title, wins in parts.items() if wins)
