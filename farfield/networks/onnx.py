"""A network as ONNX."""

import logging
import warnings
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from farfield.core.errors import FarfieldError, check_onnx

if TYPE_CHECKING:
    from onnx import ModelProto


def as_onnx(
    network: nn.Module, example: Tensor, input_name: str, outputs: list[str]
) -> "ModelProto":
    """The graph takes batches of any length."""
    check_onnx()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                network.cpu().eval(),
                (example,),
                input_names=[input_name],
                output_names=outputs,
                dynamic_shapes=[{0: "n"}],
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise FarfieldError(f"this network can't be written as ONNX: {cause}") from error
    assert program is not None
    # The exporter notes each node's lines of source, with the paths of this machine.
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()
    return program.model_proto
