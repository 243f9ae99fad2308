import numpy as np
import torch

from farfield.networks.attribution import Trace
from farfield.networks.encoders import Architecture, Encoder
from tests.support import seeded


def test_a_linear_networks_map_is_the_exact_effect_of_each_place():
    with seeded("linear"):
        network = torch.nn.Sequential(torch.nn.Conv2d(3, 2, 4, stride=4), torch.nn.Flatten())
        image, slopes = torch.rand(1, 3, 12, 12), torch.randn(1, 18)
    encoder = Encoder(Architecture("timm", "linear", 12), network)
    usual = image.view(3, 3, 4, 3, 4).mean((1, 3))
    expected = torch.zeros(3, 3)
    for row, column in np.ndindex(3, 3):
        changed = image.clone()
        changed[0, :, 4 * row : 4 * row + 4, 4 * column : 4 * column + 4] = usual
        expected[row, column] = ((encoder(image) - encoder(changed)) * slopes).sum().item()
    assert torch.allclose(Trace(encoder, image).evidence(slopes), expected, atol=1e-4)
