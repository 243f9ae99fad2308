"""No model is downloaded: each is made here and saved as its library would."""

import numpy as np
import pytest
import torch
import torchvision

from pipeline.core.errors import FarfieldError
from pipeline.networks import embedding
from pipeline.networks.backbones import fetch_encoder
from pipeline.networks.devices import CPU, as_input
from pipeline.networks.embedding import embed, embed_once
from pipeline.networks.encoders import load_encoder, save_encoder
from tests.support import noise_images, tiny_encoder

IMAGES = noise_images(2, size=32)


def check(encoder, expected, tmp_path):
    save_encoder(tmp_path / "stored", encoder)
    assert encoder.architecture.pretrained
    assert np.allclose(
        embed(load_encoder(tmp_path / "stored"), IMAGES), expected.detach(), atol=1e-4
    )


def test_a_torchvision_weights_file_is_known_by_its_shapes(tmp_path):
    model = torchvision.models.resnet18().eval()
    torch.save(model.state_dict(), tmp_path / "w.pth")
    model.fc = torch.nn.Identity()
    normalise = torchvision.transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    expected = model(normalise(as_input(torch.tensor(IMAGES))))
    check(fetch_encoder(str(tmp_path / "w.pth"), "pretrained", 32), expected, tmp_path)
    with pytest.raises(FarfieldError, match="does not fit resnet34"):
        fetch_encoder("resnet34", str(tmp_path / "w.pth"), 32)


def test_a_timm_model_gets_its_own_normalisation(tmp_path):
    model = pytest.importorskip("timm").create_model("test_resnet", num_classes=0).eval()
    torch.save(model.state_dict(), tmp_path / "w.pth")
    mean, std = (torch.tensor(model.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    expected = model((as_input(torch.tensor(IMAGES)) - mean) / std)
    check(fetch_encoder("timm/test_resnet", str(tmp_path / "w.pth"), 32), expected, tmp_path)


def test_a_hugging_face_model_gets_its_own_normalisation(tmp_path):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = transformers.Dinov2Model(
        transformers.Dinov2Config(**sizes, image_size=32, patch_size=8)
    ).eval()
    model.save_pretrained(tmp_path / "hub")
    transformers.BitImageProcessor(image_mean=[0.1] * 3, image_std=[2] * 3).save_pretrained(
        tmp_path / "hub"
    )
    expected = model((as_input(torch.tensor(IMAGES)) - 0.1) / 2).pooler_output
    check(fetch_encoder(str(tmp_path / "hub"), "pretrained", 32), expected, tmp_path)


def test_an_unknown_backbone_is_a_plain_error():
    with pytest.raises(FarfieldError, match="backbone"):
        fetch_encoder("resnet19", "scratch", 32)


def test_a_frozen_backbones_features_are_computed_once(tmp_path, monkeypatch):
    images = noise_images(5)
    first = embed_once(tiny_encoder(), images, CPU, tmp_path)
    assert not np.allclose(first, embed_once(tiny_encoder(seed=1), images, CPU, tmp_path))
    monkeypatch.delattr(embedding, "embed")
    assert np.array_equal(first, embed_once(tiny_encoder(), images, CPU, tmp_path))
