"""Writing a model as ONNX."""

import json
import logging
import warnings
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn

from farfield.core.errors import FarfieldError
from farfield.core.files import atomic
from farfield.networks.classifiers import Classifier
from farfield.networks.devices import as_input


class _Probabilities(nn.Module):
    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.classifier = classifier

    def forward(self, images: Tensor) -> Tensor:
        return self.classifier(as_input(images)).softmax(1)


def write_onnx(path: Path, classifier: Classifier, classes: list[str]) -> None:
    """Without an encoder, the input is `features`: float (n, width)."""
    if not find_spec("onnxscript"):
        raise FarfieldError("ONNX export needs Farfield's `onnx` extra")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    example = torch.zeros(2, classifier.head.in_features)
    if classifier.encoder:
        size = classifier.encoder.architecture.image_size
        example = torch.zeros(2, size, size, 3, dtype=torch.uint8)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _Probabilities(classifier).cpu().eval(),
            (example,),
            input_names=["images" if classifier.encoder else "features"],
            output_names=["scores"],
            dynamic_shapes=[{0: "n"}],
            verbose=False,
        )
    assert program is not None
    program.model.metadata_props["classes"] = json.dumps(classes)
    with atomic(path) as partial:
        program.save(partial, external_data=False)
