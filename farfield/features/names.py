"""A classifier from class names alone: a backbone's text side, which no model's file holds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

import numpy as np

from farfield.core.feature_cache import FeatureCache
from farfield.core.files import fingerprint, user_cache
from farfield.core.linear import unit_length
from farfield.networks.hub import REVISIONS
from farfield.networks.hugging_face import TextTower, fetch_text_tower
from farfield.networks.xclip_text import fetch_xclip_text_tower


def in_words(name: str) -> str:
    """`oxide_scale` and `OxideScale` as SigLIP saw text in training: plain, in lower case."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|_+", " ", name)
    return " ".join(spaced.lower().split()).rstrip(".")


@dataclass
class TextSide:
    """SigLIP's. The tower is loaded only for texts that the feature cache lacks."""

    backbone: str
    _tower: TextTower | None = field(default=None, repr=False)
    prompts: ClassVar[tuple[str, ...]] = "this is a photo of {}.", "a photo of a {}."

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return type(self), (self.backbone,)  # A copy loads the tower again if it needs it.

    def vectors(self, texts: Sequence[str]) -> np.ndarray:
        """(texts, width), of unit length."""
        prompts = [prompt.format(in_words(text)) for text in texts for prompt in self.prompts]
        cache, folder = FeatureCache(user_cache()), Path(self.backbone)
        files = [(f.name, f.stat().st_mtime_ns) for f in sorted(folder.glob("*.safetensors"))]
        model = fingerprint(self.backbone, REVISIONS.get(self.backbone, files))
        keys = [f"{model} {prompt}" for prompt in prompts]
        known = cache.read(keys)
        if missing := {
            k: prompt for k, prompt in zip(keys, prompts, strict=True) if k not in known
        }:
            self._tower = self._tower or self._fetch_tower()
            new = dict(zip(missing, self._tower(list(missing.values())), strict=True))
            cache.write(new)
            known |= new
        each = unit_length(np.array([known[key] for key in keys]))
        return unit_length(each.reshape(len(texts), len(self.prompts), -1).mean(1))

    def _fetch_tower(self) -> TextTower:
        return fetch_text_tower(self.backbone)


class ClipTextSide(TextSide):
    """X-CLIP's, which was trained on the bare names of people's actions."""

    prompts = "{}", "a video of a person doing {}."

    def _fetch_tower(self) -> TextTower:
        return fetch_xclip_text_tower(self.backbone)
