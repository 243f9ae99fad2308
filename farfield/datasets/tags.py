"""A set of tags as text, which is how labels and answers are kept and shown."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from farfield.datasets.manifest import sorted_names

SEPARATOR = ";"
NO_TAGS = "none"  # the label of a sample that has no tag; an empty label means "not labeled"


def join_tags(tags: Iterable[str]) -> str:
    """The one spelling of a set of tags, so that equal sets are equal texts."""
    return SEPARATOR.join(sorted_names(tags)) or NO_TAGS


def join_asked(tags: Collection[str]) -> str:
    """The tags that a label answers. It is empty if the label does not say."""
    return join_tags(tags) if tags else ""


def split_tags(text: str) -> list[str]:
    """The reverse of `join_tags`."""
    return [] if text in ("", NO_TAGS) else text.split(SEPARATOR)


def tag_matrix(texts: Iterable[str], tags: Sequence[str]) -> np.ndarray:
    """Whether each text lists each of the tags: bool (texts, tags)."""
    columns, distinct = {tag: place for place, tag in enumerate(tags)}, dict[str, int]()
    rows = [distinct.setdefault(text, len(distinct)) for text in texts]
    listed = np.zeros((len(distinct), len(tags)), bool)
    for row, text in enumerate(distinct):
        listed[row, [columns[tag] for tag in split_tags(text) if tag in columns]] = True
    return listed[rows]
