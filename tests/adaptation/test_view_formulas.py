"""The views of a DINOv2's layers, against transformers' own tokens."""

import numpy as np
import torch

import farfield
from farfield.datasets.inputs import open_inputs
from farfield.features import choosing
from farfield.networks import inference
from farfield.networks.devices import CPU
from farfield.networks.embedding import run_network
from tests.support import noise_images


def test_the_layers_views_are_the_statistics_of_transformers_tokens(backbones):
    featurizer = choosing.featurizer_for(open_inputs(noise_images(3)), "images", None, True)
    views, encoder = featurizer.views(list(images := noise_images(3)), CPU)[0], featurizer.encoder
    inputs = (torch.tensor(images).permute(0, 3, 1, 2) / 255 - encoder.mean) / encoder.std
    with torch.no_grad():
        streams = encoder.backbone.eval()(inputs, output_hidden_states=True).hidden_states
        patches = encoder.backbone.layernorm(streams[1])[:, 1:].numpy()
    assert len(views) == 17 and np.allclose(views["features"], farfield.embed(images), atol=1e-5)
    assert np.allclose(views["patch deviation at 25%"], patches.std(1), atol=1e-5)
    assert np.allclose(views["patch maximum at 25%"], patches.max(1), atol=1e-5)
    for network in (featurizer._first, featurizer.second):
        lean = inference.LeanVit(network.eval(), torch.float32)
        assert np.allclose(run_network(lean, images), run_network(network, images), atol=1e-4)
