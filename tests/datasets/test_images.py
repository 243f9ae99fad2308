import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image

from farfield import FarfieldError
from tests import seams
from tests.commands import change
from tests.datasets.seeing import listing_of, pixels_of
from tests.support import noise_images
from tests.tables import read_table

PICTURE = np.zeros((16, 16), np.uint8)
PICTURE[:8, :8], PICTURE[8:] = 255, 102


def looks_right(path, expected=PICTURE):
    return np.abs(pixels_of([path])[0] - expected[..., None]).mean() < 3


@pytest.mark.parametrize(
    ("mode", "name"),
    [("L", "a.png"), ("P", "a.gif"), ("RGBA", "a.png"), ("CMYK", "a.JPG"), ("RGB", "a.webp")],
)
def test_each_colour_mode_gives_the_same_picture(tmp_path, mode, name):
    Image.fromarray(PICTURE).convert(mode).save(tmp_path / name, quality=98)
    assert looks_right(tmp_path / name)


def test_sixteen_bits_are_scaled_and_not_clipped(tmp_path):
    Image.fromarray(PICTURE.astype(np.uint16) * 257).save(tmp_path / "a.png")
    assert looks_right(tmp_path / "a.png")


def test_a_sketch_on_transparency_lies_on_white(tmp_path):
    Image.fromarray(np.dstack([np.zeros((16, 16, 3), np.uint8), 255 - PICTURE])).save(
        tmp_path / "a.png"
    )
    assert looks_right(tmp_path / "a.png")


@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_exif_rotation_is_applied(tmp_path, orientation, turns):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(np.rot90(PICTURE, turns)).save(tmp_path / "a.jpg", exif=exif, quality=98)
    assert looks_right(tmp_path / "a.jpg")


def test_broken_exif_does_not_spoil_the_image(tmp_path):
    Image.fromarray(PICTURE).save(tmp_path / "a.jpg", exif=b"Exif\0\0II*\0\xff\xff\xff", quality=98)
    assert looks_right(tmp_path / "a.jpg")


def test_too_many_pixels_are_refused(tmp_path, monkeypatch):
    seams.lower_limit(monkeypatch, "pixels", 100)
    Image.fromarray(PICTURE + 1).save(tmp_path / "a.png")  # No other test has cached this one.
    with pytest.raises(FarfieldError, match="limit of 100 pixels"):
        pixels_of([tmp_path / "a.png"])


def test_decoding_names_each_bad_file_and_with_skipping_keeps_the_order(tmp_path, monkeypatch):
    (folder := tmp_path / "photos/day/cat").mkdir(parents=True)
    pixels, paths = noise_images(600), [folder / f"{n:03}.png" for n in range(600)]
    for image, path in zip(pixels, paths, strict=True):
        Image.fromarray(image).save(path)
    paths[3].write_bytes(paths[3].read_bytes()[:200])
    paths[20].write_text("<html>")
    (tmp_path / "photos/night").mkdir()
    Image.fromarray(pixels[-1]).save(tmp_path / "photos/night/last.png")
    listing_of("photos", tmp_path)
    paths[550].unlink()
    change(tmp_path, recipes={"quick": {"image_size": 16}}, compute={"workers": 1})
    monkeypatch.chdir(tmp_path)
    causes = "003.png: [^\n]*truncated.*020.png: not an image.*550.png: No such file"
    with pytest.raises(FarfieldError, match=f"(?s)3 of 601 files.*skip_unreadable.*{causes}"):
        seams.run_stage("decode_images")
    change(tmp_path, skip_unreadable=True)
    seams.run_stage("decode_images")
    expected = np.r_[np.delete(pixels, [3, 20, 550], 0), pixels[-1:]]
    assert np.array_equal(np.load("data/images/pixels.npy"), expected)
    counts = (len(read_table(f"data/images/{name}.csv")) for name in ("manifest", "unreadable"))
    assert list(counts) == [598, 3]


SHARES = PICTURE / 255


def with_pixel(values, value):
    values = values.copy()
    values[0, 15] = value
    return values


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("10 bits.png", (SHARES * 1023).astype("u2")),
        ("12 bits.tif", (SHARES * 4095).astype("u2")),
        ("12 bits in colour.png", np.dstack([SHARES * 4095] * 3).astype("u2")),
        ("12 bits in colour.tif", np.dstack([SHARES * 4095] * 3).astype("u2")),
        ("signed.tif", (SHARES * 3000 - 1000).astype("i2")),
        ("thermal.png", (SHARES * 500 + 29000).astype("u2")),
        ("decibels.tif", (SHARES * 20 - 25).astype("f4")),
        ("nan.tif", with_pixel(SHARES * 1000, np.nan).astype("f4")),
        ("no data.tif", with_pixel(SHARES, -9999).astype("f4")),
        ("double.tif", SHARES),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_any_bit_depth_gives_the_same_picture(tmp_path, name, values):
    cv2.imwrite(str(tmp_path / name), values)
    assert looks_right(tmp_path / name)


def test_deep_colours_keep_their_order(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), np.full((16, 16, 3), (0, 0, 4095), "u2"))
    assert pixels_of([tmp_path / "a.png"])[0, 0, 0].tolist() == [255, 0, 0]


@pytest.mark.parametrize("name", ["a.heic", "a.avif", "a.jp2", "a.tga", "a.bmp", "a.pgm"])
def test_each_format_is_read(tmp_path, name):
    pillow_heif.register_heif_opener()
    Image.fromarray(PICTURE).save(tmp_path / name, quality=95)
    assert looks_right(tmp_path / name)


def test_large_profiles_and_phone_photographs_are_read(tmp_path):
    Image.fromarray(PICTURE).save(tmp_path / "a.png", icc_profile=bytes(2_000_000))
    Image.new("L", (16320, 12240), 99).save(tmp_path / "a.jpg")
    assert looks_right(tmp_path / "a.png") and looks_right(
        tmp_path / "a.jpg", np.full((16, 16), 99)
    )
