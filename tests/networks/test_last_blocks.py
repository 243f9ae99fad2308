import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from hypothesis import given

import farfield
from farfield.adaptation import tuning
from farfield.core.settings import Augmentation, Recipe
from farfield.networks import last_blocks, processors
from farfield.networks.augment import DRAWS
from farfield.networks.backbones import fetch_encoder
from farfield.networks.devices import CPU, as_input
from farfield.networks.embedding import run_network
from farfield.networks.encoders import weights_of
from farfield.networks.kept_tokens import keep_tokens, with_trained_blocks
from tests import seams
from tests.support import ROOT, SEEDS, noise_images, stripes, tiny_dinov2
from tests.training import tiny_encoder

IMAGES = noise_images(10)


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    return str(tiny_dinov2(tmp_path_factory.mktemp("hub")))


@pytest.mark.parametrize("count", [1, 2, 3])
def test_kept_tokens_give_the_features_and_gradients_of_the_whole_network(hub, tmp_path, count):
    whole = fetch_encoder(hub, "pretrained", 16)
    tuned = with_trained_blocks(whole, count)

    def darkened(images, draws, settings):
        return images / 2

    tokens = keep_tokens(tmp_path / "t.npy", tuned, IMAGES, darkened, Augmentation(), CPU)
    assert np.allclose(run_network(tuned, tokens), run_network(whole, IMAGES), atol=0.01)
    whole(pixels := as_input(torch.tensor(IMAGES)))[:, 0].sum().backward()
    tuned(torch.tensor(tokens))[:, 0].sum().backward()
    pairs = zip(tuned.parameters(), whole.parameters(), strict=True)
    pairs = [(ours.grad, theirs.grad) for ours, theirs in pairs if ours.requires_grad]
    assert len(pairs) == 18 * count + 2
    assert all(torch.allclose(ours, theirs, atol=0.1, rtol=0.02) for ours, theirs in pairs)

    small = torch.nn.functional.interpolate(pixels, 8, mode="bilinear", antialias=True)
    view = last_blocks.kept_view(torch.tensor(tokens), torch.rand(10, DRAWS), Augmentation())
    assert torch.allclose(tuned(view), whole(small / 2), atol=0.01)


@given(SEEDS)
def test_a_cropped_view_is_the_class_token_and_a_grid_of_plain_patches(seed):
    numbers = torch.arange(last_blocks.token_count(16)).expand(5, -1)[..., None]
    draws = torch.rand(5, DRAWS, generator=torch.Generator().manual_seed(seed))
    view = last_blocks.cropped_view(numbers, draws, Augmentation(crop=0.5))[..., 0]
    rows, columns = np.divmod(view[:, 1:].view(5, 8, 8).numpy() - 1, 16)
    assert (view[:, 0] == 0).all() and rows.min() >= 0 and rows.max() < 16
    assert np.isin(np.diff(rows, axis=1), (1, 2)).all() and not np.diff(rows, axis=2).any()
    assert np.isin(np.diff(columns, axis=2), (1, 2)).all() and not np.diff(columns, axis=1).any()


def test_another_backbone_is_refused():
    with pytest.raises(farfield.FarfieldError, match="needs a pretrained DINOv2"):
        with_trained_blocks(tiny_encoder(), 2)


def test_finetune_has_the_schedule_of_the_recipe_tuned():
    tuned = Recipe(**yaml.safe_load((ROOT / "params.yaml").read_text("utf-8"))["recipes"]["tuned"])
    ours = tuning.LAST_BLOCKS
    assert (tuned.adapt, tuned.trained_blocks) == (ours.adapt, ours.trained_blocks)


def test_finetune_trains_only_the_last_blocks_and_is_calibrated(hub, monkeypatch):
    seams.shorten_fine_tuning(monkeypatch, most_samples=(20, 10), steps=10)
    rng, truth = np.random.default_rng(0), np.arange(40) % 2
    source, target = (np.stack([stripes(kind, rng) for kind in truth]) for _ in range(2))
    labels = pd.DataFrame({"row": range(16), "class": truth[:16], "purpose": "sample"})
    result = farfield.adapt((source, truth), target, labels, "finetune", hub)
    assert result.accuracy.count == 16 and result.model.temperature != 1
    start, end = weights_of(fetch_encoder(hub, "pretrained", 16)), weights_of(result.model.encoder)
    moved = {name for name in start if not np.array_equal(start[name], end[name])}
    assert any(".1." in name for name in moved) and not any(".0." in name for name in moved)
    scores = (t.filter(like="score_") for t in (result.predictions, result.model.predict(target)))
    assert np.allclose(*scores, atol=0.02)


@pytest.mark.skipif(
    not torch.ops.mkldnn._is_mkldnn_bf16_supported(), reason="oneDNN has no bfloat16 on this CPU"
)
def test_on_a_cpu_with_bfloat16_only_a_large_backbone_trains_in_it(monkeypatch):
    monkeypatch.setattr(processors, "has_bfloat16", lambda: True)
    encoder, kinds = tiny_encoder(), []
    encoder.backbone.register_forward_hook(lambda _, __, output: kinds.append(output.dtype))
    encoder(images := as_input(torch.tensor(IMAGES)))
    seams.run_backbones_as_large_ones(monkeypatch)
    encoder(images).sum().backward()
    encoder.eval()(images)
    assert kinds == [torch.float32, torch.bfloat16, torch.float32]
