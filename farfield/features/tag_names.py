"""A classifier of tags from their names alone."""

import re
from collections.abc import Sequence

import numpy as np

from farfield.features.featurizer import Featurizer
from farfield.features.names import in_words
from farfield.shallow.views import RegionProbe, ViewProbe

_NEGATION = re.compile(r"(no|not|non|without|missing) (.+)")
# Some images resemble every text. Half of a text that names nothing takes most of that away.
_NOTHING, _NOTHINGS_SHARE = "something", 0.5


def tag_classifier(featurizer: Featurizer, texts: Sequence[str]) -> ViewProbe | None:
    """`texts` are the tags' names or descriptions. None if no backbone reads text."""
    things, signs = zip(*read_negations(texts), strict=True)
    if (named := featurizer.name_classifier([*things, _NOTHING])) is None:
        return None
    ((view, vectors),) = named.weights.items()
    vectors = vectors[:, :-1] - _NOTHINGS_SHARE * vectors[:, -1:]
    whole, bias = {view: vectors * signs}, np.zeros(len(texts))
    if not featurizer.regions:
        return ViewProbe(whole, bias)
    return RegionProbe(whole, bias, vectors, np.array(signs, float))


def read_negations(texts: Sequence[str]) -> list[tuple[str, int]]:
    """The thing that each text names, and -1 if it says that the thing is absent, or else 1.

    A text model finds a helmet in "no helmet". But "no entry" is a thing of its own, so "no"
    negates only what is another of the texts.
    """
    words = [in_words(text.replace("-", " ")) for text in texts]
    return [
        (found[2], -1)
        if (found := _NEGATION.fullmatch(text)) and (found[1] != "no" or found[2] in words)
        else (text, 1)
        for text in words
    ]
