import json
import re
import sys
from dataclasses import asdict

import imagecodecs
import numpy as np
import onnxruntime
import pytest
import tifffile
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps
from pydicom import Dataset, uid

import farfield
from farfield import FarfieldError
from farfield.datasets.preprocessor import Preprocessor
from tests.support import ROOT

SHAPE = 32, 48
COLOURS = np.random.default_rng(0).integers(0, 256, (8, 12, 3), np.uint8).repeat(4, 0).repeat(4, 1)
COLOURS[:4, :4], COLOURS[:4, 4:8] = 0, 255
GREY = COLOURS[..., 0]
DEEP_COLOURS, DEEP_GREY = COLOURS.astype("u2") * 257, GREY.astype("u2") * 257


class Cells(torch.nn.Module):
    """A backbone that sees levels and colours."""

    image_size = 16

    def forward(self, images):
        return torch.nn.functional.adaptive_avg_pool2d(images, 2).flatten(1)


def seen(picture, group=0):
    return Preprocessor.fit([[picture]]).read(picture, SHAPE, group).astype(int)


def frames(level, swing, count=6, kind="u2", seed=0):
    noise = np.random.default_rng([seed, abs(int(level))]).uniform(-1, 1, (count, 8, 12))
    return list((level + swing * noise).repeat(4, 1).repeat(4, 2).astype(kind))


def stripes(upright, seed):
    places = np.mgrid[:32, :48][int(upright)]
    return (2000 + 1500 * np.sin(places * 0.6 + seed)).astype("u2")


def fitted_model(first, second, backbone=None):
    """On the first half of each class's images, with the others as the target."""
    half = len(first) // 2
    source = first[:half] + second[:half], ["a"] * half + ["b"] * half
    return farfield.adapt(source, first[half:] + second[half:], backbone=backbone or Cells()).model


TIFFS = {
    "planar": (np.moveaxis(DEEP_COLOURS, 2, 0), {"photometric": "rgb", "planarconfig": "separate"}),
    "big-endian": (DEEP_COLOURS, {"byteorder": ">"}),
    "BigTIFF": (DEEP_COLOURS, {"bigtiff": True, "compression": "lzw"}),
    "tiled": (COLOURS, {"tile": (16, 16), "compression": "zstd"}),
    "float64": (COLOURS / 255, {"photometric": "rgb"}),
    "signed": (COLOURS.astype("i2"), {"photometric": "rgb"}),
    "turned": (np.rot90(DEEP_COLOURS), {"extratags": [(274, "H", 1, 6)]}),
    "opaque": (np.dstack([DEEP_COLOURS, 0 * DEEP_GREY + 65535]), {"photometric": "rgb"}),
    "CMYK": (np.dstack([255 - COLOURS, 0 * GREY]), {"photometric": "separated"}),
    "grey min-is-white": (255 - GREY, {"photometric": "miniswhite"}),
    "grey deep min-is-white": (65535 - DEEP_GREY, {"photometric": "miniswhite"}),
    "grey palette": (255 - GREY, {"colormap": np.tile(np.arange(255, -1, -1, "u2") * 257, (3, 1))}),
    "grey OME": (DEEP_GREY, {"ome": True}),
}


@pytest.mark.parametrize("name", TIFFS)
def test_each_kind_of_tiff_gives_the_same_pixels(tmp_path, name):
    tifffile.imwrite(file := tmp_path / "a.tif", TIFFS[name][0], **TIFFS[name][1])
    assert (seen(file) == (GREY[..., None] if name.startswith("grey") else COLOURS)).all()
    assert Preprocessor().original_size(file) == SHAPE


@pytest.mark.parametrize(
    ("mode", "compression"), [("1", "group4"), ("YCbCr", "jpeg"), ("RGB", "jpeg"), ("P", None)]
)
def test_ordinary_tiffs_are_read_as_pillow_reads_them(tmp_path, mode, compression):
    Image.fromarray(COLOURS).convert(mode).save(file := tmp_path / "a.tif", compression=compression)
    assert np.abs(seen(file) - Image.open(file).convert("RGB")).max() <= 2


@pytest.mark.parametrize("orientation", range(1, 9))
def test_any_orientation_is_undone_at_any_size(tmp_path, orientation):
    (exif := Image.Exif())[274] = orientation
    for values in (COLOURS, DEEP_GREY):
        Image.fromarray(values).save(file := tmp_path / "a.png", exif=exif)
        expected = np.atleast_3d(ImageOps.exif_transpose(Image.open(file)))
        size = Preprocessor().original_size(file)
        assert (Preprocessor().read(file, size) == expected.astype(np.uint8)).all()
        assert Preprocessor().preview(file, 24).shape[:2] == (size[0] // 2, size[1] // 2)


def test_thumbnails_and_pyramids_are_no_data_and_stacks_are(tmp_path):
    with tifffile.TiffWriter(file := tmp_path / "a.tif") as tiff:
        tiff.write(COLOURS[::8, ::8])
        tiff.write(DEEP_GREY)
        tiff.write(DEEP_GREY[::2, ::2], subfiletype=1)
    assert (seen(file) == GREY[..., None]).all()
    stack = np.moveaxis(np.dstack([COLOURS, 255 - COLOURS]), 2, 0).reshape(2, 3, *SHAPE)
    for flavour in ("imagej", "ome"):
        options = {flavour: True, "metadata": {"axes": "ZCYX"}, "photometric": "minisblack"}
        tifffile.imwrite(file, stack, **options)
        assert (seen(file) == COLOURS).all() and (seen(file, 1) == 255 - COLOURS).all()


def test_declared_no_data_is_black_and_does_not_widen_the_range(tmp_path):
    (marked := GREY.astype("f4"))[:4, :4] = 1e6
    tifffile.imwrite(tmp_path / "a.tif", marked, extratags=[(42113, "s", 0, "1e6")])
    assert (seen(tmp_path / "a.tif") == GREY[..., None]).all()


@pytest.mark.parametrize(
    ("shape", "limit"), [((65, 8, 8), "64 bands"), ((20000, 20000), "150,000,000 pixels")]
)
def test_a_tiff_past_a_limit_is_refused_by_its_header(tmp_path, monkeypatch, shape, limit):
    tifffile.imwrite(tmp_path / "a.tif", shape=shape, dtype="u1")
    monkeypatch.delattr(tifffile.TiffPageSeries, "asarray")
    with pytest.raises(FarfieldError, match=limit):
        farfield.embed(tmp_path / "a.tif", "hog")


@pytest.mark.parametrize("strokes", [[0], [255], [128], [0, 255], [0, 128, 255]])
@pytest.mark.parametrize("name", ["8.png", "16.png", "16 grey.png", "8.tif"])
def test_strokes_of_any_colour_show_on_transparency(tmp_path, strokes, name):
    pixels = np.zeros((*SHAPE, 4), np.uint8)
    for number, grey in enumerate(strokes):
        pixels[4 + 8 * number : 6 + 8 * number] = grey, grey, grey, 255
    stored = pixels if name[0] == "8" else pixels[..., 2 * ("grey" in name) :].astype("u2") * 257
    imagecodecs.imwrite(tmp_path / name, np.ascontiguousarray(stored))
    found = Preprocessor().read(tmp_path / name, SHAPE).astype(int)
    assert (np.abs(found[pixels[..., 3] > 0] - found[0, 0]) >= 60).all()


def dicom(file, values, kind="MONOCHROME2", **tags):
    data = Dataset()
    data.SOPClassUID = uid.SecondaryCaptureImageStorage
    data.set_pixel_data(values, kind, 12)
    data.update(tags)
    data.save_as(file, enforce_file_format=True)
    return file


def test_dicom_is_rescaled_and_inverted_and_its_frames_are_bands(tmp_path, monkeypatch):
    values = GREY.astype("u2") * 8
    files = [
        dicom(tmp_path / "a.dcm", values),
        dicom(tmp_path / "b.dcm", 4095 - values, "MONOCHROME1"),
        dicom(tmp_path / "c.dcm", values // 2 + 50, RescaleSlope=2, RescaleIntercept=-100),
    ]
    preprocessor = Preprocessor.fit([files])
    first, *others = (preprocessor.read(file, SHAPE) for file in files)
    assert np.corrcoef(first[..., 0].ravel(), GREY.ravel())[0, 1] > 0.999
    assert all((each == first).all() for each in others)
    assert len(farfield.embed(tmp_path, "hog")) == 3
    assert Preprocessor.fit([[dicom(tmp_path / "d.dcm", np.stack([values] * 5))]]).bands == 5
    monkeypatch.setitem(sys.modules, "pydicom", None)
    with pytest.raises(FarfieldError, match="`dicom` extra"):
        farfield.embed(tmp_path / "d.dcm", "hog")


def test_levels_survive_in_a_stored_model_and_other_units_are_refused(tmp_path):
    fitted_model(frames(29300, 150), frames(33300, 150)).save(tmp_path / "model")
    model, (cool,), (hot,) = (
        farfield.load(tmp_path / "model"),
        *(frames(level, 150, 1, seed=1) for level in (29300, 33300)),
    )
    cool[3, 3] = 60000
    assert model.predict([cool, hot, hot.astype("f4")])["class"].tolist() == ["a", "b", "b"]
    for other in (GREY, GREY / 255):
        with pytest.raises(FarfieldError, match="same bit depth and units"):
            model.predict([other])
    with pytest.raises(FarfieldError, match="no features from `embed`"):
        model.predict(farfield.embed([hot], Cells()))


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(-3000, 50000), st.integers(20, 2000), st.integers(1, 6), st.booleans())
def test_a_range_holds_the_images_and_keeps_a_defect_apart(level, swing, side, is_sampled):
    images = frames(level, swing, kind="i4")
    (flawed := np.full(SHAPE, level, "i4"))[9 : 9 + side, 9 : 9 + side] = level + 40 * swing
    preprocessor = Preprocessor.fit([images + [flawed] * is_sampled])
    plain, found = (preprocessor.read(each, SHAPE)[..., 0] for each in (images[0], flawed))
    # A range that holds a defect of 40 swings leaves the images 4 grey levels or more.
    assert np.corrcoef(plain.ravel(), images[0].ravel())[0, 1] > (0.97 if is_sampled else 0.99)
    assert found[9, 9] == found.max() > found[0, 0] + 30
    assert Preprocessor.restore(json.loads(json.dumps(asdict(preprocessor)))) == preprocessor


def test_hot_pixels_and_a_few_more_images_leave_the_range_as_it_is():
    images, more = frames(29300, 150), frames(29300, 150, seed=1)
    more[0][5, 5], more[1][:, 7], more[2][:9] = 60000, 0, 65535
    assert Preprocessor.fit([images]) == Preprocessor.fit([images + more])


@pytest.mark.parametrize("other", [COLOURS, COLOURS / 255, (COLOURS / 255 * 4095).astype("u2")])
def test_domains_of_different_bit_depths_look_alike(other):
    preprocessor = Preprocessor.fit([[DEEP_COLOURS], [other]])
    for each in (preprocessor, Preprocessor.fit([[other]])):
        assert all((each.read(image, SHAPE) == COLOURS).all() for image in (DEEP_COLOURS, other))


def test_a_target_with_only_the_dim_class_shares_the_sources_range():
    dim, bright = frames(1200, 300), frames(12000, 300)
    preprocessor = Preprocessor.fit([dim, dim + bright])
    assert preprocessor.read(dim[0], 8).max() < 60 < 180 < preprocessor.read(bright[0], 8).min()


def test_embedded_features_depend_on_the_image_alone(caplog):
    cool, hot = frames(29300, 150, 1), frames(33300, 150, 1)
    together = farfield.embed([*cool, *hot, np.dstack(cool * 5)], Cells())
    assert np.allclose(together[[0, 2]], farfield.embed(cool, Cells()))
    assert "5 bands or pages" in caplog.text


@pytest.mark.slow
def test_a_class_that_shows_only_in_the_last_band_is_learned_and_exported(tmp_path):
    first, second = (
        [np.dstack([*frames(900, 400, 6, seed=n), stripes(upright, n)]) for n in range(12)]
        for upright in (False, True)
    )
    fitted_model(first, second, "hog").save(tmp_path / "model")
    model, new = farfield.load(tmp_path / "model"), first[6:] + second[6:]
    assert model.predict([np.moveaxis(x, 2, 0) for x in new])["class"].tolist() == [*"aaaaaabbbbbb"]
    for other in (COLOURS, new[0][..., :5]):
        with pytest.raises(
            FarfieldError, match="bands or pages number [35], and the model takes 7"
        ):
            model.predict(other)
    model.to_onnx(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    pixels = new[0][None].astype(np.float32)
    scores = model.predict(new[0]).filter(like="score_")
    assert np.allclose(session.run(None, {"images": pixels})[0], scores, atol=1e-3)


def test_a_deep_fourth_band_is_data_even_if_it_is_called_alpha_and_has_a_hot_pixel(tmp_path):
    (values := np.dstack([COLOURS, GREY]).astype("u2"))[5, 5, 3] = 65535
    tifffile.imwrite(file := tmp_path / "a.tif", values, extrasamples=["unassalpha"])
    assert Preprocessor.fit([[file, values]]).bands == 4 and (seen(file) == COLOURS).all()


def test_sentinel_tiles_are_shown_in_true_colour():
    tile = np.dstack([GREY, COLOURS[..., ::-1], *[GREY] * 9])
    assert (Preprocessor.fit([[tile]]).preview(tile, 48) == COLOURS).all()


def test_arrays_are_read_where_their_shape_is_plain():
    expected, first = farfield.embed(COLOURS, Cells()), np.moveaxis(COLOURS, 2, 0)
    for form in ([first], first[None], torch.tensor(first / 255), DEEP_COLOURS, COLOURS * 1.0):
        assert np.allclose(farfield.embed(form, Cells()), expected)
    for form in (first, [np.zeros((70, 80, 90))]):
        with pytest.raises(FarfieldError, match=r"\(3, 32, 48\)|\(70, 80, 90\)"):
            farfield.embed(form, Cells())


@pytest.mark.slow
def test_the_onnx_recipe_gives_the_scores_of_predict_or_refuses(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = ([stripes(upright, n) // 8 + 29000 for n in range(6)] for upright in (0, 1))
    (model := fitted_model([GREY, *first], [GREY.T, *second], "hog")).to_onnx("model.onnx", True)
    recipe = re.search(
        r"```python\n(import json.*?)```", (ROOT / "docs/models.md").read_text("utf-8"), re.S
    )
    exec(recipe[1], service := {})
    (exif := Image.Exif())[274] = 6
    for name, values in {"deep.png": first[0], "turned.jpg": COLOURS}.items():
        Image.fromarray(values).save(name, exif=exif)
        scores = model.predict(name).filter(like="score_")
        assert np.allclose(service["label"](name)["scores"], scores, atol=0.01)
    refused = {"a.png": DEEP_COLOURS, "b.png": np.dstack([COLOURS, GREY]), "c.tif": DEEP_GREY}
    for name, values in refused.items():
        imagecodecs.imwrite(name, values)
        with pytest.raises(ValueError, match="needs? farfield's predict"):
            service["label"](name)


def test_a_fitted_embedder_and_a_teacher_see_the_levels():
    images = [*frames(29300, 150), *frames(33300, 150)]
    embedder = farfield.Embedder(Cells()).fit(images)
    cool, hot = (embedder.transform([image]).mean() for image in (images[0], images[-1]))
    assert hot > cool + 1

    def teacher(pictures):
        return [(0.1, 0.9) if np.mean(each) > 128 else (0.9, 0.1) for each in pictures]

    found = farfield.adapt(None, images, backbone=Cells(), teacher=teacher, classes=["cool", "hot"])
    assert found.predictions["class"].tolist() == ["cool"] * 6 + ["hot"] * 6
