import numpy as np
import pytest
from PIL import Image

from tests import seams
from tests.support import BEE, seeded, stripes, write_images

CLASSES = ("=ant", BEE, "dög")


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    """A source in class folders, and a dimmer target of loose files whose names tell the truth."""
    home = write_images(tmp_path_factory.mktemp("use"), ("source",), CLASSES, 12)
    (home / "target/2026").mkdir(parents=True)
    rng = np.random.default_rng(1)
    for number in range(90):
        Image.fromarray(stripes(number % 3, rng) // 2).save(home / f"target/2026/{number:02}.png")
    return home / "source", home / "target"


@pytest.fixture(scope="session")
def tiny_models(tmp_path_factory):
    """Folders with a DINOv2 and a whole SigLIP, made from small configurations."""
    import tokenizers
    import transformers as tf

    home, sizes = tmp_path_factory.mktemp("models"), {"hidden_size": 32, "num_attention_heads": 2}
    vision = sizes | {"num_hidden_layers": 4, "image_size": 16, "patch_size": 4}
    text = sizes | {"num_hidden_layers": 1, "vocab_size": 257, "intermediate_size": 32}
    text |= dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id"), 256)
    with seeded("tiny models"):
        tf.Dinov2Model(tf.Dinov2Config(**vision, initializer_range=0.2)).save_pretrained(
            home / "dino"
        )
        config = tf.SiglipConfig(text_config=text, vision_config=vision | {"intermediate_size": 32})
        tf.SiglipModel(config).save_pretrained(home / "siglip")
    for name in ("dino", "siglip"):
        tf.SiglipImageProcessor().save_pretrained(home / name)
    letters = {c: n for n, c in enumerate(sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()))}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(letters, []))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel()
    tf.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>").save_pretrained(
        home / "siglip"
    )
    return home


@pytest.fixture
def backbones(tiny_models, monkeypatch):
    seams.use_default_backbones(
        monkeypatch, images=tiny_models / "dino", second=tiny_models / "siglip"
    )
