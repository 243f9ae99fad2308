"""The patch grid, the bank's distances and the threshold, against plain computations."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from farfield.networks.backbones import fetch_pretrained
from farfield.networks.patch_bank import PatchBank, PatchSpace
from farfield.networks.patches import PatchNetwork, patch_count, patch_grid
from farfield.networks.vit import LeanVit
from farfield.shallow.outliers import alarm_threshold, good_samples_needed
from tests.support import noise_images, tiny_dinov2


def test_the_number_of_patches_follows_the_stated_rule():
    sizes = (16, 16), (128, 128), (640, 640), (1000, 2000), (3000, 4000)
    assert [patch_count(h * w, 14) for h, w in sizes] == [64, 334, 600, 1200, 2400]


@given(st.integers(1, 9000), st.integers(1, 9000), st.integers(64, 2400))
def test_a_grid_has_about_its_count_and_fills_equal_tiles(height, width, count):
    rows, columns = patch_grid(height, width, count)
    assert 0.75 * count <= rows * columns <= 2 * count
    assert all(side % -(-side // 37) == 0 for side in (rows, columns))


def test_tiles_keep_their_places_and_the_lean_form_gives_the_same_tokens(tmp_path):
    encoder = fetch_pretrained(str(tiny_dinov2(tmp_path))).eval()
    network = PatchNetwork(encoder, [(0, 1, 2)], lean=False)
    image = torch.tensor(noise_images(1, size=160)[:, :8])
    with torch.no_grad():
        whole, right = (network(each).unflatten(1, (2, -1)) for each in (image, image[:, :, 80:]))
        network.lean = LeanVit(encoder, torch.float32)
        assert torch.allclose(network(image), whole.flatten(1, 2), atol=1e-4)
    assert whole.shape[2] == 40 and torch.allclose(whole[:, :, 20:], right, atol=1e-5)


def test_distances_are_to_the_nearest_patch_of_another_group():
    tokens = torch.randn(7, 200, 2, 5, generator=torch.Generator().manual_seed(0))
    points, signatures = PatchSpace.fit(list(tokens)).points(tokens), tokens.mean(1).flatten(1)
    groups, parts = np.array([0, 0, 1, 2, 3, 4]), np.array([0, 0, 0, 0, 1, 2])
    bank = PatchBank.of(list(points[:6].numpy()), signatures[:6].numpy(), groups, parts)
    found = bank.distances(points, signatures)

    def nearest(image, others):
        return cdist(tokens[image, :, 1], tokens[others, :, 1].flatten(0, 1), "sqeuclidean").min(1)

    for image, sure in ((0, [2, 3]), (2, [0, 1, 3]), (6, [0, 1, 2, 3])):
        likely = np.maximum(nearest(image, [4]), nearest(image, [5]))
        expected = np.minimum(nearest(image, sure), likely) / 2
        assert np.allclose(found[image, :, 1], expected, atol=1e-4)
    assert np.allclose(found[4, :, 1], nearest(4, [0, 1, 2, 3]) / 2, atol=1e-4)


@pytest.mark.parametrize("share", [0.01, 0.05, 0.1, 0.3])
def test_each_held_out_score_exceeds_the_others_threshold_as_rarely_as_asked(share):
    def rate(count):
        scores = np.arange(count + 1.0)
        return np.mean([s > alarm_threshold(scores[scores != s], share) for s in scores])

    needed = good_samples_needed(share)
    assert rate(needed - 1) > share >= rate(needed)
    assert share - 1 / 151 < rate(150) <= share
