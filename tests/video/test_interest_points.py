import cv2
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from farfield.core.settings import Extraction
from farfield.video import descriptors, harris
from farfield.video.interest_points import find_interest_points
from tests.clips import moving_square, swinging

ONE_SCALE = Extraction(spatial_scales=[4], temporal_scales=[2])


def test_harris_fires_where_a_moving_corner_turns():
    frames = moving_square([(30 - abs(t - 15), 22) for t in range(31)])
    points, values = find_interest_points(frames, ONE_SCALE)
    corners = np.array([(y, x) for y in (23, 40) for x in (31, 48)])
    assert len(points) >= 2 and values.shape == (len(points), 162)
    assert np.abs(points[:, 0] - 15).max() <= 2
    assert np.linalg.norm(points[:, None, 1:3] - corners, axis=2).min(1).max() < 7
    for part in (values[:, :72], values[:, 72:]):
        assert np.allclose(np.linalg.norm(part / 255, axis=1), 1, atol=0.02)


@pytest.mark.parametrize("speed", [0, 0.5, 1])
def test_harris_ignores_a_still_or_steadily_sliding_image(speed):
    frames = moving_square([(8 + speed * t, 22) for t in range(28)])
    assert len(find_interest_points(frames, ONE_SCALE)[0]) == 0


def test_the_response_equals_a_plain_computation():
    volume = np.random.default_rng(0).random((25, 30, 30), np.float32)

    def smooth(values, sigma2, tau2):
        variances = np.array([tau2, sigma2, sigma2])
        return gaussian_filter(
            values, variances**0.5, mode="nearest", radius=list(map(harris.reach, variances))
        )

    gradient = (
        np.stack(np.gradient(smooth(volume.astype(float), 2, 1)))
        * np.sqrt([1, 2, 2])[:, None, None, None]
    )
    moments = np.array([[smooth(a * b, 4, 2)[12, 15, 15] for a in gradient] for b in gradient])
    ours = harris.smooth_time(harris.gradients(harris.smooth_space(volume, 2)), 1)
    found = harris.response(harris.second_moments(ours, 2, 1), 2.0, 1.0)[12, 15, 15]
    assert found == pytest.approx(
        np.linalg.det(moments) - 0.0005 * np.trace(moments) ** 3, rel=1e-3, abs=0
    )


@pytest.mark.parametrize(
    ("motion", "name"),
    [((1, 0), "RIGHT"), ((-1, 0), "LEFT"), ((0, 1), "DOWN"), ((0, -1), "UP"), ((0, 0), "STILL")],
)
def test_hof_finds_a_known_motion(motion, name):
    texture = cv2.GaussianBlur(np.random.default_rng(0).random((64, 64), np.float32), (0, 0), 2)
    frames = np.stack(
        [np.roll(4 * texture, (t * motion[1], t * motion[0]), (0, 1)) for t in range(20)]
    )
    gradient = harris.gradients(frames)
    voted = descriptors.votes(gradient, harris.second_moments(gradient, 4, 2), 1)
    hof = descriptors.describe(voted, np.array([[10, 32, 32]]), 4, 2)[0, 72:].reshape(18, 5)
    assert (hof.argmax(1) == getattr(descriptors, name)).all()


def test_chunks_give_what_the_whole_clip_does():
    frames = (swinging((1, 0.5), frames=100)[..., 0] / 255).astype(np.float32)
    whole, chunked = (find_interest_points(frames, Extraction(), chunk) for chunk in (128, 32))
    assert len(whole[0]) > 20 and np.array_equal(whole[0], chunked[0])
    assert np.abs(whole[1].astype(int) - chunked[1]).max() <= 2
