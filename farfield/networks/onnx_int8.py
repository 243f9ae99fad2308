"""Storing an ONNX graph's large weights in 8 bits."""

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

# Smaller arrays, such as the first and the depthwise layers, save little and lose most by rounding.
FEWEST_ROUNDED = 30_000


def with_int8_weights(model: ModelProto) -> ModelProto:
    """A copy that turns its weights back into float32, which a runtime does once as it loads.

    ONNX Runtime would repeat a DequantizeLinear node for each image, so there is none.
    """
    (small := ModelProto()).CopyFrom(model)
    graph = small.graph
    del graph.initializer[:]
    for stored in model.graph.initializer:
        weights, name = numpy_helper.to_array(stored), stored.name
        if weights.dtype != np.float32 or weights.ndim < 2 or weights.size < FEWEST_ROUNDED:
            graph.initializer.append(stored)
            continue
        for part, values in zip(("int8", "steps"), rounded(weights), strict=True):
            graph.initializer.append(numpy_helper.from_array(values, f"{name}.{part}"))
        cast = helper.make_node("Cast", [f"{name}.int8"], [f"{name}.float"], to=TensorProto.FLOAT)
        graph.node.insert(0, cast)
        graph.node.insert(1, helper.make_node("Mul", [f"{name}.float", f"{name}.steps"], [name]))
    return small


def rounded(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """int8 values and a step for each channel, along the axis where the rounding errs least."""

    def along(axis: int) -> tuple[np.ndarray, np.ndarray]:
        others = tuple(each for each in range(weights.ndim) if each != axis)
        steps = np.abs(weights).max(others, keepdims=True).clip(1e-30) / np.float32(127)
        return np.round(weights / steps).astype(np.int8), steps

    # A channel of only a few weights would take more room with its step than it saves.
    axes = [axis for axis, length in enumerate(weights.shape) if 16 * length <= weights.size]
    return min(map(along, axes), key=lambda parts: np.square(np.multiply(*parts) - weights).sum())
