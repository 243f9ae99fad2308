"""No model is downloaded: each is made here and saved as its library would."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
import torchvision
from safetensors.numpy import load_file

from farfield import FarfieldError
from farfield.core.linear import unit_length
from farfield.core.storage import load_arrays, under_prefix
from farfield.networks import inference, kept_features, processors
from farfield.networks.backbones import fetch_encoder, fetch_pretrained
from farfield.networks.devices import CPU, as_input
from farfield.networks.embedding import run_network
from farfield.networks.encoders import load_encoder, save_encoder
from farfield.networks.vit import _stepwise_attention as stepwise_attention
from farfield.video import frames
from tests import seams
from tests.clips import swinging, write_clip
from tests.support import noise_images
from tests.training import tiny_encoder

pytestmark = pytest.mark.slow  # It trains, exports or builds many networks.
IMAGES = noise_images(2, size=32)


def check(encoder, expected, tmp_path):
    save_encoder(tmp_path / "stored", encoder)
    assert encoder.architecture.pretrained
    assert np.allclose(
        run_network(load_encoder(tmp_path / "stored"), IMAGES), expected.detach(), atol=1e-4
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


def kept(encoder, images, cache):
    return kept_features.embed_pictures(encoder, list(images), CPU, cache)[0]


def test_a_frozen_backbones_features_are_computed_once(tmp_path, monkeypatch):
    images = noise_images(5)
    first = kept(tiny_encoder(), images, tmp_path)
    assert not np.allclose(first, kept(tiny_encoder(seed=1), images, tmp_path))
    monkeypatch.delattr(kept_features, "frozen_features")
    assert np.array_equal(first, kept(tiny_encoder(), images, tmp_path))


def test_a_chunk_on_each_core_gives_the_same_features_and_leaves_torch_as_it_was(tmp_path):
    images, encoder = noise_images(23), tiny_encoder().train()
    reader = replace(kept_features.picture_reader(encoder, CPU), chunk=3)
    torch.set_num_threads(2)
    try:
        found, _ = kept_features.kept_features(encoder, reader, images, [""] * 23, CPU, tmp_path)
        with ThreadPoolExecutor(1) as later:
            assert later.submit(torch.get_num_threads).result() == torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(1)
    assert encoder.training
    assert np.allclose(found, run_network(encoder, images), atol=1e-5)


def test_kept_features_follow_the_configuration_and_survive_damage(tmp_path):
    images, encoder = noise_images(5), tiny_encoder()
    first = kept(encoder, images, tmp_path)
    (file,) = tmp_path.rglob("*.db")
    stored, values = file.read_bytes(), first[0].tobytes()[:64]
    assert values in stored
    file.write_bytes(stored.replace(values, bytes([1] * 64)))
    assert np.allclose(first, kept(encoder, images, tmp_path), atol=1e-6)
    encoder.architecture = replace(encoder.architecture, standardised=False)
    assert not np.allclose(first, kept(encoder, images, tmp_path))


VIT = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
VIT |= {"image_size": 32, "patch_size": 8}
STAGES = {"depths": [1] * 4, "hidden_sizes": [8] * 4, "num_attention_heads": [1] * 4}
SWIN = {"embed_dim": 8, "depths": [1, 1], "num_heads": [1, 1], "window_size": 2, "image_size": 32}
POOLS = {
    "class": lambda output: output.last_hidden_state[:, 0],
    "tokens": lambda output: output.last_hidden_state.mean(1),
    "pixels": lambda output: output.last_hidden_state.mean((2, 3)),
    "own": lambda output: output.pooler_output.flatten(1),
}
FAMILIES = {
    **dict.fromkeys(("vit", "deit", "vit_msn", "vit_mae", "data2vec-vision"), (VIT, "class")),
    **dict.fromkeys(("beit", "dinov2_with_registers", "dinov3_vit"), (VIT, "own")),
    **dict.fromkeys(("clip", "siglip"), ({"vision_config": VIT, "text_config": VIT}, "own")),
    **dict.fromkeys(("segformer", "poolformer", "pvt_v2"), (STAGES, "pixels")),
    **dict.fromkeys(("resnet", "convnext"), (STAGES, "own")),
    "pvt": (STAGES | {"image_size": 32}, "class"),
    "ijepa": (VIT, "tokens"),
    "swin": (SWIN, "own"),
}


def saved_model(folder, family, sizes):
    transformers = pytest.importorskip("transformers")
    config = transformers.AutoConfig.for_model(family, **sizes)
    model = transformers.AutoModel.from_config(config).eval()
    model.save_pretrained(folder)
    transformers.BitImageProcessor(image_mean=[0] * 3, image_std=[1] * 3).save_pretrained(folder)
    return getattr(model, "vision_model", model)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_sums_up_the_whole_image(tmp_path, family):
    sizes, pooling = FAMILIES[family]
    model = saved_model(tmp_path / "hub", family, sizes)
    model.config.mask_ratio = 0.0
    expected = POOLS[pooling](model(as_input(torch.tensor(IMAGES))))
    check(fetch_encoder(str(tmp_path / "hub"), "pretrained", 32), expected, tmp_path)
    # These are the names of the hub's checkpoints, whichever version wrote them.
    stored = under_prefix("backbone", load_arrays(tmp_path / "stored")[0])
    hub = {k.removeprefix("vision_model.") for k in load_file(tmp_path / "hub/model.safetensors")}
    assert set(stored) <= hub


def test_a_family_without_a_summary_is_refused_by_name(tmp_path):
    saved_model(tmp_path, "glpn", STAGES)
    with pytest.raises(FarfieldError, match="glpn models are not supported"):
        fetch_encoder(str(tmp_path), "pretrained", 32)


@pytest.mark.parametrize("name", ["googlenet", "inception_v3"])
def test_inceptions_are_rebuilt_as_their_published_weights_expect(tmp_path, name):
    model = torchvision.models.get_model(name, transform_input=True, init_weights=False)
    images = noise_images(2, size=80)
    for layer in model.modules():  # Random layers would shrink any difference to nothing.
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
    torch.save(model.state_dict(), tmp_path / "w.pth")
    model.fc = torch.nn.Identity()
    normalise = torchvision.transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    expected = model.eval()(normalise(as_input(torch.tensor(images)))).detach()
    save_encoder(tmp_path / "stored", fetch_encoder(name, str(tmp_path / "w.pth"), 80))
    encoder = load_encoder(tmp_path / "stored")
    assert np.allclose(run_network(encoder, images), expected, rtol=1e-3, atol=1e-3)
    assert encoder.train()(as_input(torch.tensor(images))).shape == expected.shape


def test_a_timm_folder_is_read(tmp_path):
    timm = pytest.importorskip("timm")
    model = timm.create_model("test_resnet", num_classes=0).eval()
    timm.models._hub.save_for_hf(model, tmp_path / "hub", safe_serialization=True)
    check(
        fetch_encoder(str(tmp_path / "hub"), "pretrained", 32),
        model(as_input(torch.tensor(IMAGES)) * 2 - 1),
        tmp_path,
    )


def test_a_clip_backbone_sees_its_frames_in_order_and_is_kept_for_each_clip(tmp_path, monkeypatch):
    transformers = pytest.importorskip("transformers")
    tower = VIT | {
        "num_frames": 8,
        "mit_hidden_size": 16,
        "mit_num_attention_heads": 2,
        "mit_intermediate_size": 8,
    }
    sizes = {"vision_config": tower, "text_config": VIT, "projection_dim": 16, "prompt_layers": 1}
    model = transformers.AutoModel.from_config(
        transformers.AutoConfig.for_model("xclip", **sizes)
    ).eval()
    model.save_pretrained(hub := tmp_path / "hub")
    transformers.BitImageProcessor(image_mean=[0] * 3, image_std=[1] * 3).save_pretrained(hub)
    with pytest.raises(FarfieldError, match="takes clips, not images"):
        fetch_encoder(str(hub), "pretrained", 32)
    save_encoder(tmp_path / "stored", fetch_encoder(str(hub), "pretrained", 32, for_clips=True))
    encoder, clip = load_encoder(tmp_path / "stored"), noise_images(8, size=32)[None]
    expected = model(torch.tensor([[0, 2]]), as_input(torch.tensor(clip))).video_embeds.detach()
    assert np.allclose(unit_length(run_network(encoder, clip)), expected, atol=1e-4)
    assert not np.allclose(
        run_network(encoder, clip), run_network(encoder, clip[:, ::-1]), atol=1e-4
    )

    write_clip(file := tmp_path / "short.avi", swinging((1, 0), frames=5), 10)
    first = frames.backbone_features([file], fetch_pretrained(str(hub), True), CPU, tmp_path)
    monkeypatch.delattr(frames, "open_clip")
    encoder = fetch_pretrained(str(hub), for_clips=True)  # as the next run has it
    assert np.array_equal(frames.backbone_features([file], encoder, CPU, tmp_path), first)


@pytest.fixture
def dinov2(tmp_path, monkeypatch):
    """A tiny one that counts as large, with no scale left at 1 and no bias at 0."""
    seams.run_backbones_as_large_ones(monkeypatch)
    saved_model(tmp_path, "dinov2", VIT | {"num_hidden_layers": 2})
    encoder, generator = fetch_encoder(str(tmp_path), "pretrained", 32), torch.Generator()
    for weights in encoder.parameters():
        weights.data += 0.1 * torch.randn(weights.shape, generator=generator)
    return encoder


@pytest.mark.parametrize("onednn", [False, True])
def test_the_lean_dinov2_equals_transformers(dinov2, monkeypatch, onednn):
    monkeypatch.setattr(processors, "prefers_onednn", lambda: onednn)
    monkeypatch.setenv("FARFIELD_PRECISION", "float32")
    expected = run_network(dinov2, IMAGES)
    monkeypatch.delattr(type(dinov2), "forward")
    assert np.allclose(inference.frozen_features(dinov2, IMAGES, CPU), expected, atol=1e-5)


@pytest.mark.skipif(
    not torch.ops.mkldnn._is_mkldnn_bf16_supported(), reason="oneDNN has no bfloat16 on this CPU"
)
@pytest.mark.parametrize(("lean", "amd"), [(False, False), (True, False), (True, True)])
@pytest.mark.parametrize("least", [0.999, 1.1])
def test_bfloat16_is_used_only_if_it_keeps_the_features(dinov2, monkeypatch, lean, amd, least):
    monkeypatch.setattr(processors, "prefers_onednn", lambda: amd)
    monkeypatch.setattr(processors, "has_bfloat16", lambda: True)
    monkeypatch.setattr(inference, "has_lean_form", lambda _: lean)
    monkeypatch.setattr(inference, "LEAST_COSINE", least)
    found, expected = inference.frozen_features(dinov2, IMAGES, CPU), run_network(dinov2, IMAGES)
    assert torch.cosine_similarity(torch.tensor(found), torch.tensor(expected)).min() > 0.999
    assert np.allclose(found, expected, atol=1e-5) == (least > 1)


def test_stepwise_attention_bears_a_large_shift_of_the_keys_in_bfloat16():
    query, key, value = torch.randn(3, 2, 4, 50, 16, generator=torch.Generator().manual_seed(0))
    halved = [part.bfloat16() for part in (query, key + 64, value)]
    query, key, value = (part.double() for part in halved)
    expected = (query @ key.mT).softmax(-1) @ value
    assert (stepwise_attention(*halved) - expected).abs().max() < 0.1
