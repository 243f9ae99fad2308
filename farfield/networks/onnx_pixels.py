"""The steps of `Preprocessor.read` as ONNX nodes, in front of a graph that takes its pixels."""

from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from farfield.datasets.preprocessor import Preprocessor

# Pillow's bicubic filter: it widens as it shrinks, and leaves out what lies beyond the edge.
_BICUBIC = {"mode": "cubic", "cubic_coeff_a": -0.5, "antialias": 1, "exclude_outside": 1}


class _Nodes:
    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []

    def add(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        """Append a node, and return its output's name. An array stands for a constant."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        output = f"reading_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def constant(self, values: np.ndarray) -> str:
        values = values.astype(np.int64) if values.dtype.kind == "i" else values
        return self.add("Constant", value=numpy_helper.from_array(values))


def add_preprocessing(model: ModelProto, preprocessor: Preprocessor) -> None:
    """Let the graph's input, uint8 (n, height, width, bands) of one size, have any size.

    If the preprocessor has scales, the input becomes float32 in the images' own units.
    """
    graph, steps = model.graph, _Nodes()
    name, lengths = graph.input[0].name, graph.input[0].type.tensor_type.shape.dim
    height, width, bands = (each.dim_value for each in lengths[1:])
    kind = TensorProto.FLOAT if preprocessor.scales else TensorProto.UINT8
    inputs = [helper.make_tensor_value_info(name, kind, ["n", "height", "width", bands])]
    pixels = steps.add("Transpose", name, perm=[0, 3, 1, 2])
    if preprocessor.scales:
        ranges = [scale.ranges for scale in preprocessor.scales]
        ranges += [((0, 255),) * bands] * preprocessor.takes_eight_bits
        if len(ranges) > 1:
            inputs.append(helper.make_tensor_value_info("scale", TensorProto.INT64, []))
        pixels = _scaled(steps, pixels, np.array(ranges, float))
    pixels = _resized(steps, pixels, height, width)
    pixels = steps.add("Transpose", pixels, perm=[0, 2, 3, 1])
    graph.value_info.append(
        helper.make_tensor_value_info(pixels, TensorProto.UINT8, ["n", height, width, bands])
    )
    for node in graph.node:
        node.input[:] = [pixels if each == name else each for each in node.input]
    for place, node in enumerate(steps.nodes):
        graph.node.insert(place, node)
    del graph.input[:]
    graph.input.extend(inputs)


def _resized(steps: _Nodes, pixels: str, height: int, width: int) -> str:
    """Pillow resizes one axis at a time, and rounds after each, so their order shows.

    It begins with the height if that shrinks by over twice as many pixels as the width.
    """
    shape = steps.add("Shape", pixels)
    old_height, old_width = (steps.add("Gather", shape, np.array(axis)) for axis in (2, 3))
    lost_rows = steps.add("Sub", old_height, np.array(height))
    lost_columns = steps.add("Max", steps.add("Sub", old_width, np.array(width)), np.array(0))
    height_first = steps.add("Greater", lost_rows, steps.add("Add", lost_columns, lost_columns))
    is_first = steps.add(
        "Equal", np.arange(4), steps.add("Where", height_first, np.array(2), np.array(3))
    )
    wanted = np.array([0, 0, height, width])
    for axes in (is_first, wanted > 0):
        sizes = steps.add("Where", axes, wanted, shape)
        pixels = steps.add("Resize", pixels, "", "", sizes, **_BICUBIC)
    return pixels


def _scaled(steps: _Nodes, values: str, ranges: np.ndarray) -> str:
    """As `ranges.to_eight_bits`. `ranges` is (scales, bands, 2), and `scale` picks one."""
    blacks, whites = np.moveaxis(ranges, 2, 0)[..., None, None]
    row = "scale" if len(ranges) > 1 else np.array(0, np.int64)
    black, gain = (
        steps.add("Gather", table.astype(np.float32), row)
        for table in (blacks, 255 / (whites - blacks))
    )
    # In the preprocessor, an infinite value is missing too.
    is_missing = steps.add("Or", steps.add("IsNaN", values), steps.add("IsInf", values))
    known = steps.add("Where", is_missing, black, values)
    levels = steps.add("Mul", steps.add("Sub", known, black), gain)
    levels = steps.add("Clip", levels, np.array(0, np.float32), np.array(255, np.float32))
    return steps.add("Cast", steps.add("Round", levels), to=TensorProto.UINT8)
