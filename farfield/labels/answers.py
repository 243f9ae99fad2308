"""A label of tags is an answer for each tag that its author looked for. Others stay unknown.

A label of one class has no `asked`, and these functions leave it whole.
"""

from collections.abc import Iterable
from functools import lru_cache

from farfield.datasets.tags import join_asked, join_tags, split_tags


@lru_cache(4096)
def tag_set(text: str) -> frozenset[str]:
    return frozenset(split_tags(text))


@lru_cache(4096)
def as_asked(tags: frozenset[str]) -> str:
    return join_asked(tags)


def completed(name: str, asked: str, earlier: str, earlier_asked: str) -> tuple[str, str]:
    """A label and what it has been asked, with the earlier label's answers for the other tags."""
    if not name or not asked:
        return name, ""
    present = tag_set(name) | (tag_set(earlier) - tag_set(asked))
    return join_tags(present), as_asked(present | tag_set(asked) | tag_set(earlier_asked))


def only_adds(name: str, earlier: str, earlier_asked: str) -> bool:
    """Whether a label keeps all the answers of an earlier one."""
    return bool(name and earlier_asked) and (
        tag_set(name) & tag_set(earlier_asked) == tag_set(earlier)
    )


def decisions(labels: Iterable[tuple[str, str, str]]) -> dict[str, list[tuple[bool, str]]]:
    """For each tag, how its answer has changed, and in which source.

    `labels` are one sample's names, `asked` and sources, the oldest first.
    """
    found: dict[str, list[tuple[bool, str]]] = {}
    for name, asked, source in labels:
        for tag in tag_set(asked):
            answers, is_present = found.setdefault(tag, []), tag in tag_set(name)
            if not answers or answers[-1][0] != is_present:
                answers.append((is_present, source))
    return found
