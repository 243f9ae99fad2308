"""Maps of the evidence: `explain`, the peak's columns and `predict --maps`."""

import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import tifffile
import torch
from PIL import Image
from sklearn.tree import DecisionTreeClassifier

import farfield
from farfield.cli import main
from tests import seams
from tests.support import ROOT, seeded

pytestmark = pytest.mark.slow  # It fits many whole models of images.
SIDE, MARK = 48, 12
RELEASED = ROOT / "tests/released"


def marked(count, seed, height=SIDE, width=SIDE):
    """Grey images with one striped square, whose colour and direction are the class."""
    rng = np.random.default_rng(seed)
    images = rng.normal(128, 4, (count, height, width, 3)).astype(np.uint8)
    corners = rng.integers(0, SIDE - MARK + 1, (count, 2))
    for number, (image, (y, x)) in enumerate(zip(images, corners, strict=True)):
        mark = np.zeros((MARK, MARK, 3), np.uint8)
        mark[..., 2 * (number % 2)] = np.where(np.arange(MARK) % 6 < 3, 255, 120)
        image[y : y + MARK, x : x + MARK] = mark.transpose(1, 0, 2) if number % 2 else mark
    return images, ["red", "blue"] * (count // 2), corners + MARK // 2


class Tree(farfield.FewShotMethod):
    name, needs_target_labels = "tree", False

    def fit(self, data):
        known = data.labels >= 0
        return DecisionTreeClassifier(random_state=0).fit(data.features[known], data.labels[known])


def own_module():
    with seeded("module"):
        module = torch.nn.Sequential(torch.nn.Conv2d(3, 16, 3), torch.nn.ReLU())
    module.image_size = 24
    return module


def small_resnet(folder):
    import transformers as tf

    config = tf.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1], image_size=64)
    with seeded("resnet"):
        tf.ResNetModel(config).save_pretrained(folder)
    tf.ConvNextImageProcessor(size={"shortest_edge": 64}).save_pretrained(folder)
    return folder


def fitted(**settings):
    (source, classes, _), (target, truth, _) = marked(80, 0), marked(40, 1)
    return farfield.adapt((source, classes), target, dict(enumerate(truth[:8])), **settings).model


def hidden(images, centres):
    images = images.copy()
    for image, (y, x) in zip(images, centres, strict=True):
        image[max(0, y - 7) : y + 7, max(0, x - 7) : x + 7] = image.mean((0, 1))
    return images


SETTINGS = {
    "default": lambda _: {},
    "fast": lambda _: {"backbone": "fast"},
    "hog": lambda _: {"backbone": "hog"},
    "convolutions": lambda folder: {"backbone": small_resnet(folder)},
    "own module": lambda _: {"backbone": own_module()},
    "kernels": lambda _: {"method": "svm_at"},
    "finetune": lambda _: {"method": "finetune"},
}


@pytest.fixture(params=["occlusion", "gradients"])
def either_way(request, monkeypatch):
    if request.param == "gradients":
        seams.map_by_gradients(monkeypatch)


@pytest.fixture
def backbones(backbones, local_dino, monkeypatch):
    seams.use_default_backbones(monkeypatch, images=local_dino)


@pytest.fixture(scope="module")
def local_dino(tmp_path_factory):
    """With small weights, a token still describes its own patch, as in a trained network."""
    import transformers as tf

    sizes = {"hidden_size": 32, "num_attention_heads": 2, "num_hidden_layers": 4, "mlp_ratio": 1}
    with seeded("local"):
        model = tf.Dinov2Model(tf.Dinov2Config(**sizes, image_size=16, patch_size=2))
    for each in (model, tf.SiglipImageProcessor()):
        each.save_pretrained(folder := tmp_path_factory.getbasetemp() / "local_dino")
    return folder


@pytest.mark.parametrize("kind", SETTINGS)
def test_hiding_the_peak_lowers_the_score_more_than_hiding_a_random_place(
    kind, backbones, tmp_path, monkeypatch
):
    fitted(**SETTINGS[kind](tmp_path / "backbone")).save(tmp_path / "model")
    model, (images, _, _) = farfield.load(tmp_path / "model"), marked(12, 2)
    table, anywhere = model.predict(images), np.random.default_rng(0)

    def fall(centres):
        after = model.predict(hidden(images, centres))
        own = np.array([after[f"score_{name}"][row] for row, name in enumerate(table["class"])])
        return np.mean(table["score"] - own)

    at_random = np.mean([fall(anywhere.integers(0, SIDE, (12, 2))) for _ in range(4)])
    by_occlusion = model.predict(images, peaks=True)
    seams.map_by_gradients(monkeypatch)
    for found in (by_occlusion, model.predict(images, peaks=True)):
        assert fall(found[["peak_y", "peak_x"]].to_numpy()) > 2 * abs(at_random)


def test_a_head_with_no_gradient_gets_a_map_too(backbones, either_way):
    images, _, _ = marked(6, 2)
    assert sum(np.ptp(each) > 0 for each in fitted(method=Tree()).explain(images)) >= 3


def test_a_model_that_has_learned_nothing_has_a_flat_map_at_no_great_cost(backbones, monkeypatch):
    seams.map_by_gradients(monkeypatch)
    seams.forbid_occlusion(monkeypatch)
    images, _, _ = marked(20, 2)
    model = farfield.adapt(None, images, {}, backbone="fast", classes=["red", "blue"]).model
    assert not np.any(model.explain(images[:2]))


@pytest.fixture(scope="module")
def model():
    return fitted(backbone=own_module())


def test_maps_and_peaks_are_in_pixels_of_the_upright_original(model, tmp_path):
    (image, _), _, ((y, x), _) = marked(2, 3)
    upright = Image.fromarray(image).resize((5 * SIDE, 3 * SIDE))
    exif = Image.Exif()
    exif[0x0112] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(file := tmp_path / "turned.jpg", exif=exif)
    (found,), (row,) = model.explain(file), model.predict(file, peaks=True).itertuples()
    assert found.shape == (3 * SIDE, 5 * SIDE) and found.dtype == np.float32
    assert found[row.peak_y, row.peak_x] == found.max()
    assert abs(row.peak_x / 5 - x) <= MARK / 2 and abs(row.peak_y / 3 - y) <= MARK / 2
    assert "peak_x" not in model.predict(file)


def test_a_name_chooses_the_class(model):
    images, names, _ = marked(2, 4)
    answers, red, blue = (model.explain(images, name) for name in (None, "Red", "blue"))
    assert list(model.predict(images)["class"]) == names
    assert np.array_equal(answers[0], red[0]) and np.array_equal(answers[1], blue[1])
    assert np.allclose(red[0], -blue[0], atol=1e-3) and red[0].max() > blue[0].max()
    with pytest.raises(farfield.FarfieldError, match="'green'.*blue, red"):
        model.explain(images, "green")


def test_a_mark_in_a_further_band_is_found(backbones, either_way, tmp_path):
    for name, count, seed in (("source", 60, 0), ("target", 10, 1)):
        images, classes, centres = marked(count, seed)
        for number, (image, kind) in enumerate(zip(images, classes, strict=True)):
            (folder := tmp_path / name / (kind if name == "source" else "")).mkdir(
                parents=True, exist_ok=True
            )
            bands = np.dstack([np.full_like(image, 100), image])
            tifffile.imwrite(
                folder / f"{number}.tif", bands, photometric="minisblack", planarconfig="contig"
            )
    model = farfield.adapt(tmp_path / "source", tmp_path / "target").model
    peaks = model.predict(tmp_path / "target", peaks=True)[["peak_y", "peak_x"]].to_numpy()
    assert (np.abs(peaks - centres).max(1) <= MARK).mean() >= 0.8


@pytest.mark.parametrize(
    "name",
    [
        *(f"1f826b1/{n}" for n in ("udg", "clda", "clda_frozen", "timm", "swin_transformers4")),
        *("1f826b1/vit_transformers5", "3f4919c/images_probe", "8f0728e/images_default"),
    ],
)
def test_a_released_model_has_maps(name, either_way):
    (found,) = farfield.load(RELEASED / f"{name}.safetensors").explain(marked(2, 0, 50, 70)[0][:1])
    assert found.shape == (50, 70) and np.isfinite(found).all() and np.ptp(found) > 0


def test_threads_and_inference_mode_get_the_same_maps(either_way):
    model, images = farfield.load(RELEASED / "8f0728e/images_default.safetensors"), marked(4, 0)[0]
    with torch.inference_mode():
        expected = model.explain(images)
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(model.explain, [images] * 4):
            assert np.allclose(found, expected, atol=1e-5)


def test_peaks_from_the_views_at_hand_are_those_of_explain(either_way):
    model, images = farfield.load(RELEASED / "8f0728e/images_default.safetensors"), marked(4, 0)[0]
    rows = model.predict(images, peaks=True).itertuples()
    for row, found in zip(rows, model.explain(images), strict=True):
        assert found[row.peak_y, row.peak_x] == pytest.approx(found.max(), rel=1e-4)


def test_clips_and_features_have_no_maps(model):
    clips = farfield.load(RELEASED / "1f826b1/amkl.safetensors")
    for each, inputs in ((clips, RELEASED / "1f826b1/clips"), (model, np.ones((2, 16)))):
        with pytest.raises(farfield.FarfieldError, match="a map needs"):
            each.explain(inputs)
        with pytest.raises(farfield.FarfieldError, match="a map needs"):
            each.predict(inputs, peaks=True)


def test_predict_draws_a_map_for_each_file_and_spares_a_users_picture(model, tmp_path, capsys):
    model.save(tmp_path / "model")
    images, _, _ = marked(4, 5)
    for image, name in zip(images, ("a/1.png", "a/1.bmp", "b/1.png"), strict=False):
        (file := tmp_path / "new" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(file)
    (tmp_path / "new/broken.png").write_text("no image")
    (maps := tmp_path / "maps").mkdir()
    (maps / "1.png").write_text("mine")
    for _ in range(2):
        with pytest.raises(SystemExit, match="1 of 4 files can't be read"):
            main(["predict", str(tmp_path / "model"), str(tmp_path / "new"), "--maps", str(maps)])
        table = pd.read_csv(io.StringIO(capsys.readouterr().out))
        assert table["map"].nunique() == 3 and len(list(maps.glob("*.png"))) == 4
    assert (maps / "1.png").read_text() == "mine"
    for row in table.itertuples():
        drawn, plain = (np.asarray(Image.open(each), int) for each in (row.map, row.path))
        changed = np.abs(drawn - plain).sum(2)
        assert changed[row.peak_y, row.peak_x] > 50 and (changed == 0).mean() > 0.4
