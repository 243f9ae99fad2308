"""A model as an ONNX file, and the check of its int8 form."""

import json
import logging
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from onnx import ModelProto, helper
from onnxruntime import InferenceSession
from torch import Tensor, nn

from farfield.core.errors import FarfieldError
from farfield.core.files import atomic
from farfield.core.parallel import progress
from farfield.datasets.inputs import Inputs, open_inputs
from farfield.datasets.manifest import name_key
from farfield.datasets.preprocessor import Preprocessor
from farfield.features.featurizer import MAIN
from farfield.models.heads import HeadNetwork
from farfield.networks.onnx import as_onnx
from farfield.networks.onnx_int8 import with_int8_weights
from farfield.networks.onnx_pixels import add_preprocessing

if TYPE_CHECKING:
    from farfield.models.features import FeatureModel

log = logging.getLogger(__name__)
MOST_COST = 0.005  # of the accuracy
FEWEST_TO_CHECK = round(1 / MOST_COST)


def write_onnx(
    model: "FeatureModel", path: Path, all_outputs: bool, fixed_size: bool, int8: Any
) -> None:
    views, example = model.featurizer.network()
    preprocessor: Preprocessor | None = getattr(model.featurizer, "preprocessor", None)
    checked = None if int8 is None else _images_to_check(model, int8, preprocessor)
    network = _Answering(views, HeadNetwork(model.head), model, all_outputs).cpu().eval()
    with torch.no_grad():
        outputs = list(network(example))
    graph = as_onnx(network, example, "images" if preprocessor else "features", outputs)
    metadata: dict[str, Any] = {"classes": model.classes}
    if preprocessor:
        size = example.shape[1], example.shape[2]
        metadata |= {"preprocessor": asdict(preprocessor), "size": size}
        if checked is not None:
            graph = _in_int8(model, graph, checked, preprocessor, size)
        if not fixed_size:
            add_preprocessing(graph, preprocessor)
    helper.set_model_props(graph, {key: json.dumps(value) for key, value in metadata.items()})
    with atomic(path) as partial:
        partial.write_bytes(graph.SerializeToString())


class _Answering(nn.Module):
    """A whole model as one network."""

    def __init__(
        self, views: nn.Module, head: nn.Module, model: "FeatureModel", all_outputs: bool
    ) -> None:
        super().__init__()
        self.views, self.head, self.model, self.all_outputs = views, head, model, all_outputs

    def forward(self, inputs: Tensor) -> dict[str, Tensor]:
        views = self.views(inputs)
        scores = self.model.task.scores(self.head(views) / (self.model.temperature or 1))
        more = self.model.verdicts(scores, views[MAIN]) if self.all_outputs else {}
        return {"scores": scores} | more


def _images_to_check(
    model: "FeatureModel", given: Any, preprocessor: Preprocessor | None
) -> Inputs:
    if not preprocessor or (inputs := open_inputs(given, known=model.classes)).are_features:
        raise FarfieldError("int8 is for a model of images, and is checked on images")
    if len(inputs) < FEWEST_TO_CHECK:
        raise FarfieldError(
            f"int8: {len(inputs)} images can't show a loss of half a point: "
            f"give at least {FEWEST_TO_CHECK}"
        )
    return inputs


def _in_int8(
    model: "FeatureModel",
    graph: ModelProto,
    inputs: Inputs,
    preprocessor: Preprocessor,
    size: tuple[int, int],
) -> ModelProto:
    """The graph with int8 weights, unless that costs too much accuracy on these images."""
    small = with_int8_weights(graph)
    sessions = [InferenceSession(each.SerializeToString()) for each in (graph, small)]
    pixels, scores = np.empty((1, *size, preprocessor.bands), np.uint8), []
    for place, picture in enumerate(progress(inputs.items, "checking int8")):
        try:
            for group, bands in enumerate(preprocessor.groups):
                pixels[0][..., bands] = preprocessor.read(picture, size, group)
        except FarfieldError as error:
            raise FarfieldError(f"int8: {inputs.name_unreadable({place: str(error)})}") from error
        scores.append([each.run(["scores"], {"images": pixels})[0][0] for each in sessions])
    exact, rough = map(model.chosen, np.array(scores, float).swapaxes(0, 1))
    numbers = {name_key(name): number for number, name in enumerate(model.classes)}
    labels = [numbers.get(name_key(name)) for name in inputs.classes]
    # Where an image has no label, the float32 answer counts as right, so any change is a loss.
    truth = [own if label is None else label for label, own in zip(labels, exact, strict=True)]
    right, still_right = (sum(map(np.array_equal, each, truth)) for each in (exact, rough))
    cost = (right - still_right) / len(inputs)
    changed = len(inputs) - sum(map(np.array_equal, exact, rough))
    found = f"int8 changes {changed} of {len(inputs):,} answers, and "
    if cost <= 0:
        found += "costs no accuracy on these images"
    else:
        found += f"costs {'up to ' * (None in labels)}{100 * cost:.2f} points of accuracy"
    if cost >= MOST_COST:
        advice = ", or check on labeled images" * (None in labels)
        raise FarfieldError(f"{found}, so no file was written: do without int8{advice}")
    log.info("%s.", found)
    return small
