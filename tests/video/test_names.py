"""The class names as a classifier of clips, with a tiny X-CLIP."""

import shutil

import numpy as np
import pytest
import tokenizers
import torch
import transformers

import farfield
from farfield.datasets.inputs import open_inputs
from farfield.features.choosing import featurizer_for
from tests.clips import write_clips
from tests.support import seeded


@pytest.fixture(scope="module")
def xclip(tmp_path_factory):
    folder = tmp_path_factory.mktemp("xclip")
    sizes = {"hidden_size": 16, "intermediate_size": 8, "num_attention_heads": 2}
    text = sizes | {"num_hidden_layers": 1, "vocab_size": 256, "bos_token_id": 0, "eos_token_id": 2}
    vision = sizes | {f"mit_{key}": size for key, size in sizes.items()}
    vision |= {"num_hidden_layers": 1, "image_size": 16, "patch_size": 4, "num_frames": 8}
    config = transformers.XCLIPConfig(
        text_config=text, vision_config=vision, projection_dim=16, prompt_layers=1
    )
    with seeded("xclip"):
        model = transformers.XCLIPModel(config)
    torch.nn.init.zeros_(model.prompts_generator.alpha)  # The texts then depend on no clip.
    model.save_pretrained(folder)
    transformers.BitImageProcessor().save_pretrained(folder)
    letters = {c: n for n, c in enumerate(sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()))}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(letters, []))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    return write_clips(tmp_path_factory.mktemp("clips"), each=3)


def test_a_names_vector_is_that_of_transformers(xclip, clips, monkeypatch):
    monkeypatch.setattr("farfield.features.names.ClipTextSide.prompts", ("{}",))
    featurizer = featurizer_for(open_inputs(clips / "web", "videos"), "videos", xclip)
    tokens = transformers.AutoTokenizer.from_pretrained(xclip)(["wave"], return_tensors="pt")
    model = transformers.XCLIPModel.from_pretrained(xclip).eval()
    expected = model(tokens["input_ids"], torch.zeros(1, 8, 3, 16, 16)).text_embeds.detach()
    found = featurizer.name_classifier(["Wave", "run"]).weights["features"]
    assert np.allclose(found[:, 0], expected.ravel(), atol=1e-5)
    assert not np.allclose(found[:, 0], found[:, 1], atol=0.01)


def test_names_alone_sort_clips_and_the_saved_model_repeats_that(xclip, clips, tmp_path):
    files = sorted(clips.glob("home/*/*.avi"))
    plain = farfield.adapt(None, files, classes=["a", "b"], backbone=xclip)
    swapped = farfield.adapt(None, files, classes={"a": "b", "b": "a"}, backbone=xclip)
    assert "the class names" in plain.summary[0]
    assert np.allclose(plain.predictions["score_a"], swapped.predictions["score_b"], atol=1e-3)
    assert not np.allclose(plain.predictions["score_a"], swapped.predictions["score_a"], atol=0.1)
    plain.save(tmp_path)
    again = farfield.load(tmp_path).predict(files)
    assert np.allclose(again["score_a"], plain.predictions["score_a"], atol=1e-4)


def test_a_backbone_without_its_tokenizer_still_serves(xclip, clips, tmp_path, caplog):
    shutil.copytree(xclip, tmp_path / "xclip")
    (tmp_path / "xclip/tokenizer.json").write_text("{")
    result = farfield.adapt(
        clips / "web", sorted(clips.glob("home/*/*.avi")), backbone=tmp_path / "xclip"
    )
    assert "The class names are not used" in caplog.text
    assert "class names" not in result.summary[0]
