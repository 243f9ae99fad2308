"""Each family against its own processor. No model is downloaded."""

import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image

from farfield.networks import backbones
from farfield.networks.backbones import fetch_pretrained
from farfield.networks.devices import as_input
from farfield.networks.embedding import run_network
from farfield.networks.encoders import load_encoder, save_encoder
from farfield.networks.preprocessing import measure_normalisation
from tests.support import noise_images

pytestmark = pytest.mark.slow  # It trains, exports or builds many networks.
IMAGES = noise_images(2, size=64)
PROCESSORS = "Beit Bit CLIP ConvNext DeiT EfficientNet Levit MobileNetV1 MobileNetV2 MobileViT "
PROCESSORS += "PoolFormer Pvt Segformer Siglip VideoMAE ViT"


def processed(processor):
    pictures = list(map(Image.fromarray, IMAGES))
    values = processor(pictures, do_resize=False, do_center_crop=False, return_tensors="pt")
    return values["pixel_values"].reshape(-1, 3, 64, 64)


@pytest.mark.parametrize("family", PROCESSORS.split())
def test_a_processors_values_are_matched(family, caplog):
    processor = getattr(transformers, f"{family}ImageProcessor")()
    mean, std, bgr = measure_normalisation(processor, family)
    ours = ((IMAGES / 255 - mean) / std)[..., :: -1 if bgr else 1]
    assert np.allclose(ours, processed(processor).movedim(1, 3), atol=1e-4) and not caplog.text


@pytest.mark.parametrize(
    ("family", "sizes"),
    [
        ("MobileViT", {"hidden_sizes": [8] * 3, "neck_hidden_sizes": [8] * 7}),
        ("EfficientNet", {"width_coefficient": 0.1, "depth_coefficient": 0.1, "hidden_dim": 128}),
    ],
)
def test_a_stored_backbone_gets_what_its_processor_gives(tmp_path, family, sizes):
    config = getattr(transformers, f"{family}Config")(**sizes, image_size=64)
    transformers.AutoModel.from_config(config).save_pretrained(tmp_path)
    (processor := getattr(transformers, f"{family}ImageProcessor")()).save_pretrained(tmp_path)
    save_encoder(tmp_path / "stored", fetch_pretrained(str(tmp_path)))
    encoder, seen = load_encoder(tmp_path / "stored"), []
    encoder.backbone.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    run_network(encoder, IMAGES)
    assert torch.allclose(seen[0], processed(processor), atol=1e-4)


def test_steps_that_cannot_be_matched_are_warned_of(caplog):
    class Gamma(transformers.ViTImageProcessor):
        def __call__(self, *images, **options):
            return {"pixel_values": super().__call__(*images, **options)["pixel_values"] ** 3}

    assert measure_normalisation(Gamma(), "mine") == ((0.5,) * 3, (0.5,) * 3, False)
    assert "mine prepares images in a way that Farfield can't match" in caplog.text


def test_a_timm_model_runs_at_its_own_size(tmp_path):
    model = timm.create_model("test_resnet", num_classes=0).eval()
    timm.models._hub.save_for_hf(model, tmp_path, safe_serialization=True)
    encoder, images = fetch_pretrained(str(tmp_path)), noise_images(2, size=160)
    assert encoder.architecture.image_size == model.pretrained_cfg["input_size"][-1] == 160
    normalise = timm.data.create_transform(**timm.data.resolve_model_data_config(model)).transforms[
        -1
    ]
    with torch.no_grad():
        expected = model(normalise(as_input(torch.tensor(images))))
    assert np.allclose(run_network(encoder, images), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("inception_v3", 299),
        ("timm/efficientnet_b3.ra2_in1k", 288),
        ("timm/vit_small_patch14_dinov2.lvd142m", 224),
    ],
)
def test_a_named_models_size_is_its_cards(name, size):
    assert backbones._own_size(name) == size


def test_a_model_with_no_size_of_its_own_takes_its_processors(tmp_path):
    transformers.ResNetConfig().save_pretrained(tmp_path)
    transformers.ConvNextImageProcessor(size={"shortest_edge": 384}).save_pretrained(tmp_path)
    assert backbones._own_size(str(tmp_path)) == 384
