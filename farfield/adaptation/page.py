"""The page of a result: what was done, what each class looks like, and what to label."""

import base64
import io
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from PIL import Image

from farfield.adaptation.assessment import Assessment
from farfield.core.errors import FarfieldError
from farfield.core.files import fingerprint
from farfield.datasets.inputs import Inputs, content_keys
from farfield.features.featurizer import Featurizer

# The page holds a bounded number of pictures, however large the target is.
_IN_A_GALLERY, _IN_ALL_CLASSES, _MOST_A_CLASS = 30, 800, 9
_SMALL, _LARGE = 88, 224


def render_page(found: Assessment, summary: list[str], asked: pd.DataFrame) -> str:
    predictions, stated = found.predictions.reset_index(), found.table.reset_index()
    source, target, classes = found.domains.source, found.domains.target, found.classes
    stated["path"] = [target.names[row] for row in stated["row"]]
    featurizer = found.fitted.model.featurizer
    scores, things = predictions[[f"score_{name}" for name in classes]], featurizer.noun
    _thumbnail = partial(thumbnail, featurizer)

    def tiles(table: pd.DataFrame) -> list[dict[str, Any]]:
        shown = table[["row", "path", "class", "score"]].to_dict("records")
        return [each | {"image": _thumbnail(target, each["row"], _SMALL)} for each in shown]

    each, source_classes, groups = (
        max(1, min(_MOST_A_CLASS, _IN_ALL_CLASSES // len(classes))),
        np.array(source.classes),
        [],
    )
    for name in classes:
        own = predictions[predictions["class"] == name].sort_values(
            "score", ascending=False, kind="stable"
        )
        spread = np.unique(np.linspace(0, len(own) - 1, min(each, len(own))).astype(int))
        examples = [
            _thumbnail(source, place, _SMALL)
            for place in np.flatnonzero(source_classes == name)[:1]
        ]
        groups.append(
            {
                "name": name,
                "count": len(own),
                "share": len(own) / len(predictions),
                "tiles": tiles(own.iloc[spread]),
                "examples": examples,
            }
        )

    places = np.searchsorted(predictions["row"], asked["row"])
    cards, keys = asked.to_dict("records"), content_keys(target.pick(asked["row"]).items)
    for card, place, key in zip(cards, places, keys, strict=True):
        card["image"] = _thumbnail(target, card["row"], _LARGE)
        if things == "clips":
            card["video"] = Path(str(target.items[card["row"]])).absolute().as_uri()
        card["key"] = f"{key} {card['path'] or card['row']}"
        # A guess on a check image would bend the label toward the model.
        likeliest = np.argsort(-scores.iloc[place].to_numpy())[:3].tolist()
        card["guesses"] = likeliest if card["purpose"] == "train" else []
    earlier = stated[["row", "path", "class", "purpose"]].to_dict("records")
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
    )
    return environment.get_template("index.html").render(
        summary=summary,
        things=things,
        groups=groups,
        least_sure=tiles(predictions.nsmallest(_IN_A_GALLERY, "score")),
        unfamiliar=tiles(
            predictions[predictions["unfamiliar"] > 0.5].nlargest(_IN_A_GALLERY, "unfamiliar")
        ),
        labeling={
            "classes": classes,
            "sourceClasses": sorted(set(source.classes)),
            "cards": cards,
            "earlier": earlier,
            "store": f"farfield {fingerprint(sorted(set(source.classes)))}",
        },
    )


def thumbnail(featurizer: Featurizer, inputs: Inputs, place: int, size: int) -> str:
    """A data URL, or nothing for features and for a file that has gone."""
    with suppress(FarfieldError):
        if (pixels := featurizer.preview(inputs.items[place], size)) is not None:
            stream = io.BytesIO()
            Image.fromarray(pixels).save(stream, "JPEG", quality=80)
            return "data:image/jpeg;base64," + base64.b64encode(stream.getvalue()).decode()
    return ""
