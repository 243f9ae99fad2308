"""Which method's model a comparison hands over.

As in DomainBed (Gulrajani and Lopez-Paz, ICLR 2021), a named rule chooses on validation data. It
sees only the run whose model is exported, since another run may validate on that one's test set.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from farfield.core.errors import check_choice
from farfield.core.methods import Method

RULES = {
    "udg": "training-domain validation",
    "clda": "target validation",
    "amkl": "cross-validation",
}
BY_NAME, BY_PREFERENCE = "name", "fixed preference"


def describe_methods(methods: Sequence[Method]) -> pd.DataFrame:
    """What the methods say of themselves, for the steps that only read results."""
    rows = [(method.name, method.summary, method.preference) for method in methods]
    return pd.DataFrame(rows, columns=["method", "summary", "preference"])


def by_preference(methods: pd.DataFrame) -> list[str]:
    """The names in a table from `describe_methods`, the most preferred first."""
    if methods.empty:
        return []
    return methods.sort_values("preference", ascending=False, kind="stable")["method"].tolist()


def choose_method(wanted: str, ranked: Sequence[str], key: str = "export") -> str | None:
    """Return the wanted method, or for `auto` the first one."""
    if wanted != "auto" and ranked:
        check_choice(key, wanted, ranked)
        return wanted
    return next(iter(ranked), None)


def first_run_scores(table: pd.DataFrame, keys: Mapping[str, object]) -> dict[str, float]:
    """Each method's `validation_accuracy` in the run with these keys, if there is any."""
    if "validation_accuracy" not in table:
        return {}
    own = table[(table[list(keys)] == pd.Series(keys)).all(axis=1)]
    return dict(zip(own["method"], own["validation_accuracy"], strict=True))


def select(
    line: str, wanted: str, preferred: Sequence[str], validation: Mapping[str, float]
) -> pd.DataFrame:
    """The methods with their `validation` scores, the exported one first, and the `rule`.

    The order of `preferred` settles ties, and decides alone if there is no validation data.
    """
    scores = pd.Series(validation, dtype=float).reindex(preferred).round(6)
    ranked = scores.sort_values(ascending=False, kind="stable").index.tolist()
    name = choose_method(wanted, ranked, f"{line}.export")
    ranked.sort(key=lambda each: each != name)
    rule = (
        BY_NAME if wanted != "auto" else RULES[line] if np.isfinite(scores).any() else BY_PREFERENCE
    )
    return pd.DataFrame({"method": ranked, "validation": scores[ranked].to_numpy(), "rule": rule})
