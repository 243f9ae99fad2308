"""The preprocessing as ONNX operators, and the rounding to int8."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, checker, helper
from PIL import Image

from farfield.datasets.preprocessor import Preprocessor, Scale
from farfield.networks import onnx_int8
from farfield.networks.onnx_pixels import add_preprocessing
from tests.support import noise_images

SHAPES = [(16, 16), (1, 1), (5, 9), (16, 40), (97, 16), (480, 640), (7, 300)]


def reading(preprocessor, size):
    """A session that gives the pixels that a backbone would get."""
    ends = (
        [helper.make_tensor_value_info(name, TensorProto.UINT8, ["n", *size, preprocessor.bands])]
        for name in ("images", "pixels")
    )
    graph = helper.make_graph([helper.make_node("Identity", ["images"], ["pixels"])], "g", *ends)
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])
    add_preprocessing(model, preprocessor)
    checker.check_model(model, full_check=True)
    return onnxruntime.InferenceSession(model.SerializeToString())


@pytest.mark.parametrize("shape", SHAPES)
def test_the_graph_resizes_as_pillow_does(shape):
    images = np.random.default_rng(0).integers(0, 2, (2, *shape, 3), np.uint8) * np.uint8(255)
    (found,) = reading(Preprocessor(), (16, 24)).run(None, {"images": images})
    expected = [Image.fromarray(each).resize((24, 16), Image.Resampling.BICUBIC) for each in images]
    gaps = np.abs(found - np.array(expected, int))
    assert gaps.max() <= 1 and gaps.mean() < 0.01


def test_the_graph_scales_deep_images_as_the_preprocessor_does():
    scales = Scale(((100, 900), (0, 1000), (200, 700)), 1023), Scale(((2000, 9000),) * 3)
    values = np.random.default_rng(0).uniform(0, 1000, (30, 20, 3)).astype(np.float32)
    values[3, 3], values[9, 9] = np.nan, np.inf
    both, alone = Preprocessor(scales=scales), Preprocessor(3, scales[1:], takes_eight_bits=False)
    cases = [
        (both, values, {"scale": np.array(0)}),
        (both, values * 10, {"scale": np.array(1)}),
        (both, noise_images(1)[0], {"scale": np.array(-1)}),
        (alone, values * 10, {}),
    ]
    for preprocessor, image, more in cases:
        inputs = {"images": image[None].astype(np.float32)} | more
        (found,) = reading(preprocessor, (16, 16)).run(None, inputs)
        assert np.abs(found[0] - preprocessor.read(image, 16).astype(int)).max() <= 1


@pytest.mark.parametrize("axis", [0, 1])
def test_a_weak_channel_keeps_its_precision_in_int8(axis):
    sizes = np.expand_dims(np.logspace(-4, 0, 64), 1 - axis)
    weights = (np.random.default_rng(0).uniform(-1, 1, (64, 64)) * sizes).astype(np.float32)
    values, steps = onnx_int8.rounded(weights)
    assert values.dtype == np.int8 and (np.abs(values * steps - weights) <= sizes / 253).all()
