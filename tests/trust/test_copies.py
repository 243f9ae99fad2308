import io

import numpy as np
import pytest
from PIL import Image

import farfield
from farfield.trust.copies import copy_groups
from tests.support import stripes


def photograph(kind, rng):
    """Stripes of its class, on blotches of its own."""
    y, x = np.mgrid[:64, :64]
    blotches = Image.fromarray(rng.integers(50, 200, (6, 6), np.uint8)).resize((64, 64))
    wave = 40 * np.sin((x, y)[kind] * 0.35 + rng.uniform(0, 6))
    return Image.fromarray((blotches + wave).clip(0, 255).astype("u1"))


def as_jpeg(image):
    image.save(file := io.BytesIO(), "JPEG", quality=70)
    return Image.open(file)


def next_frame(image, rng):
    moved = image.rotate(0, Image.Resampling.BICUBIC, translate=tuple(rng.uniform(-0.4, 0.4, 2)))
    noise = rng.normal(0, 2, (64, 64))
    return Image.fromarray((moved * rng.uniform(0.9, 1.1, 1) + noise).clip(0, 255).astype("u1"))


def groups_of(samples, **options):
    features = samples if isinstance(samples, np.ndarray) else farfield.embed(samples, "hog")
    return copy_groups({"features": features}, np.arange(len(features)), **options).tolist()


def test_resized_and_resaved_copies_join_their_originals_among_twenty_images():
    rng = np.random.default_rng(0)
    images = [photograph(n % 2, rng) for n in range(14)]
    copies = [images[0].resize((100, 100)), images[1].resize((48, 48)), images[2].copy()]
    copies += [as_jpeg(image) for image in images[3:6]]
    assert groups_of(images + copies, classes=2) == [*range(14), *range(6)]


@pytest.mark.parametrize(("bursts", "frames"), [(12, 2), (6, 5), (4, 30)])
def test_a_target_that_is_all_bursts_has_a_group_for_each(bursts, frames):
    rng = np.random.default_rng(0)
    images = [photograph(n % 2, rng) for n in range(8 + bursts)]
    target = [next_frame(image, rng) for image in images[8:] for _ in range(frames)]
    expected = [*range(8), *np.repeat(range(8, 8 + bursts), frames)]
    assert groups_of(images[:8] + target, classes=2) == expected


@pytest.mark.parametrize("count", [1, 2, 12, 30, 150])
def test_distinct_images_of_tight_classes_stay_apart(count):
    rng = np.random.default_rng(0)
    images = [stripes(n % 3, rng, 32) for n in range(count)]
    assert groups_of(images, classes=3) == list(range(count))


@pytest.mark.parametrize(("width", "classes"), [(1, 2), (2, 3), (6, 2), (64, 10)])
def test_small_blobs_of_features_are_seldom_taken_for_bursts(width, classes):
    """Without labels, a tight blob of 12 samples can look just like a burst."""
    rng, count, merged = np.random.default_rng(0), 24 * classes, 0
    for _ in range(60):
        centres = rng.normal(size=(2 * classes, width))
        features = centres[np.arange(count) % len(centres)] + rng.normal(0, 0.05, (count, width))
        merged += len(set(groups_of(features, classes=classes))) < count - 1
    assert merged <= 3


def test_the_wanted_rows_get_their_copies_among_many():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(6000, 24))
    features[-50:] = features[100:150] + rng.normal(0, 0.1, (50, 24))
    rows = np.arange(100, 6000)
    groups = copy_groups({"features": features}, rows, wanted=rows[:50])
    assert np.array_equal(groups[:50], groups[-50:])
    assert len(set(groups)) == len(rows) - 50


def test_copies_are_alike_in_all_views_whatever_their_scale():
    rng = np.random.default_rng(0)
    views = {name: rng.normal(size=(200, 16)) for name in ("features", "second", "third")}
    views["second"] *= 0.001
    for view in views.values():
        view[1] = 1.05 * view[0]
    for name in ("features", "third"):
        views[name][3] = 1.05 * views[name][2]
    views["features"][5] = views["features"][4]
    views["second"][3] = -4 * views["second"][2]
    assert copy_groups(views, np.arange(200)).tolist() == [0, *range(199)]
