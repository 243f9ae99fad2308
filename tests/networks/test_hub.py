"""Which revision of a model is loaded, and that a cached one needs no Hub. The Hub is a mock."""

import hashlib
import json
import re
import shutil
import threading
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module

import numpy as np
import pytest
import torch
import yaml
from huggingface_hub import constants
from safetensors.torch import load_file, save_file

import farfield
from farfield.adaptation.distilling import SMALL_BACKBONE
from farfield.features import choosing
from farfield.networks import hub
from farfield.networks.backbones import fetch_pretrained
from farfield.networks.encoders import load_encoder, save_encoder
from farfield.networks.hugging_face import fetch_text_tower
from tests.adaptation.conftest import folders, tiny_models  # noqa: F401
from tests.gpu.pretend import pretend_gpu
from tests.support import ROOT, noise_images

DINO, SIGLIP = choosing.DEFAULT_BACKBONES["images"], choosing.SECOND_BACKBONE
CNN, NEWER = "timm/test_resnet.r160_in1k", "f" * 40
IMAGES = noise_images(2)


class MockHub(ThreadingHTTPServer):
    """Serves `folders[repository, commit]`. Each repository's `main` is the commit NEWER."""

    def __init__(self, cache):
        super().__init__(("127.0.0.1", 0), Handler)
        self.cache, self.folders, self.requests, self.is_down = cache, {}, [], False

    def put_in_cache(self, repository, commit, folder):
        """As a download of `main` leaves it, which is what earlier releases asked for."""
        home = self.cache / f"models--{repository.replace('/', '--')}"
        (home / "refs").mkdir(parents=True)
        (home / "refs/main").write_text(commit)
        return shutil.copytree(folder, home / "snapshots" / commit)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        repository, _, rest = self.path[1:].partition("/resolve/")
        revision, _, name = rest.partition("/")
        commit = NEWER if revision == "main" else revision
        folder = self.server.folders.get((repository, commit))
        found = not self.server.is_down and folder and (folder / name).is_file()
        content = (folder / name).read_bytes() if found else b""
        self.send_response(503 if self.server.is_down else 200 if found else 404)
        if not found and not self.server.is_down:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def mock_hub(tmp_path, monkeypatch):
    from transformers.utils import hub as their_hub

    with MockHub(tmp_path / "hub cache") as server:
        address = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(server.cache))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        # Telemetry adds a request of its own to the first one of a day.
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(import_module("huggingface_hub.hf_api").api, "endpoint", address)
        if hasattr(their_hub, "hf_api"):  # transformers 5 keeps a client of its own.
            monkeypatch.setattr(their_hub.hf_api(), "endpoint", address)
        monkeypatch.setattr(their_hub, "TRANSFORMERS_CACHE", str(server.cache), raising=False)
        monkeypatch.setattr(
            hub, "_must_do_without_pin", cache(hub._must_do_without_pin.__wrapped__)
        )
        monkeypatch.setenv("FARFIELD_CACHE", str(tmp_path / "features"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def models(tiny_models, tmp_path, monkeypatch):  # noqa: F811
    """A folder for each repository. The CNN stands for timm's pinned models."""
    import timm

    monkeypatch.setitem(hub.REVISIONS, CNN, "c" * 40)
    (cnn := tmp_path / "cnn").mkdir()
    (cnn / "config.json").write_text("{}")
    save_file(timm.create_model("test_resnet").state_dict(), cnn / "model.safetensors")
    return {DINO: tiny_models / "dino", SIGLIP: tiny_models / "siglip", CNN: cnn}


def with_other_weights(folder, copy):
    shutil.copytree(folder, copy)
    weights = load_file(folder / "model.safetensors")
    halved = {name: each / 2 if each.ndim == 4 else each for name, each in weights.items()}
    save_file(halved, copy / "model.safetensors", {"format": "pt"})
    return copy


def has_weights_of(name, folder):
    """Whether the backbone's first convolution is one of the folder's."""
    first = next(each for each in fetch_pretrained(name).parameters() if each.ndim == 4)
    return any(map(first.equal, load_file(folder / "model.safetensors").values()))


def test_every_default_model_is_pinned_to_a_commit():
    recipes = yaml.safe_load((ROOT / "params.yaml").read_text())["recipes"].values()
    keys = "backbone", "clda_backbone", "second_backbone"
    named = {each.get(key) or "" for each in recipes for key in keys}
    defaults = {*choosing.DEFAULT_BACKBONES.values(), SIGLIP, f"timm/{SMALL_BACKBONE}"}
    assert defaults | {name for name in named if "/" in name} <= set(hub.REVISIONS)
    assert all(re.fullmatch("[0-9a-f]{40}", commit) for commit in hub.REVISIONS.values())


@pytest.mark.parametrize("name", [DINO, CNN])
@pytest.mark.parametrize("main_is_cached", [False, True])
def test_the_pinned_revision_is_downloaded_once_though_main_has_moved(
    name, main_is_cached, mock_hub, models, tmp_path
):
    newer = with_other_weights(models[name], tmp_path / "newer")
    mock_hub.folders = {(name, hub.REVISIONS[name]): models[name], (name, NEWER): newer}
    if main_is_cached:
        mock_hub.put_in_cache(name, NEWER, newer)
    assert not hub.is_downloaded(name)
    assert has_weights_of(name, models[name])
    mock_hub.requests.clear()
    assert hub.is_downloaded(name) and has_weights_of(name, models[name])
    assert not mock_hub.requests


def test_cached_models_open_without_a_request(mock_hub, models, folders, caplog):  # noqa: F811
    mock_hub.is_down = True
    for name, folder in models.items():
        mock_hub.put_in_cache(name, hub.REVISIONS[name], folder)
    mock_hub.put_in_cache("someone/own", NEWER, models[DINO])
    assert "the class names" in farfield.adapt(*folders).summary[0]
    assert has_weights_of(CNN, models[CNN]) and has_weights_of("someone/own", models[DINO])
    assert not mock_hub.requests and "Downloading" not in caplog.text


@pytest.mark.parametrize("name", [DINO, CNN])
def test_with_the_hub_down_another_cached_revision_serves(name, mock_hub, models, caplog):
    mock_hub.is_down = True
    mock_hub.put_in_cache(name, NEWER, models[name])
    assert has_weights_of(name, models[name])
    assert len(mock_hub.requests) == caplog.text.count("the one in the cache is used") == 1


def test_the_parts_that_the_cache_lacks_are_downloaded(mock_hub, models):
    mock_hub.folders = {(SIGLIP, hub.REVISIONS[SIGLIP]): models[SIGLIP]}
    cached = mock_hub.put_in_cache(SIGLIP, hub.REVISIONS[SIGLIP], models[SIGLIP])
    for file in (*cached.glob("tokenizer*"), cached / "model.safetensors"):
        file.unlink()
    found, expected = (fetch_text_tower(str(each))(["ant"]) for each in (SIGLIP, models[SIGLIP]))
    assert np.array_equal(found, expected)


def test_with_the_hub_down_a_missing_part_is_named_at_once(mock_hub, models):
    mock_hub.is_down = True
    (
        mock_hub.put_in_cache(SIGLIP, hub.REVISIONS[SIGLIP], models[SIGLIP]) / "tokenizer.json"
    ).unlink()
    with pytest.raises(farfield.FarfieldError, match="can't be reached, and tokenizer.json is not"):
        fetch_text_tower(SIGLIP)
    for name in (DINO, CNN):
        with pytest.raises(farfield.FarfieldError, match=f"{name}.*can't be reached"):
            farfield.embed(IMAGES, name)
    assert len(mock_hub.requests) == 4


def test_on_a_gpu_no_model_fetches_a_kernel(mock_hub, models, folders, tmp_path):  # noqa: F811
    import transformers

    own = transformers.AutoModel.from_pretrained(models[DINO])
    with pretend_gpu() as gpu:
        result = farfield.adapt(*folders, backbone=models[SIGLIP])
        result.save(tmp_path / "result")
        for model in (result.model, farfield.load(tmp_path / "result", "cuda")):
            model.predict(IMAGES)
            assert not getattr(model.encoder.backbone, "use_kernels", False)
        farfield.embed(IMAGES, own)
    assert gpu.count("linear") and not mock_hub.requests


def test_no_configuration_brings_code_in(mock_hub, models, tmp_path):
    asks = {"attn_implementation": "kernels-community/flash-attn2"}
    asks |= {"auto_map": {"AutoModel": "someone/code--modeling.Model"}}
    folder = shutil.copytree(models[DINO], tmp_path / "asking")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | asks))
    encoder = fetch_pretrained(str(folder)).eval()
    encoder.architecture.config.update(asks)
    save_encoder(tmp_path / "stored", encoder)
    images = torch.rand(2, 3, 16, 16)
    assert torch.allclose(load_encoder(tmp_path / "stored").eval()(images), encoder(images))
    assert not mock_hub.requests
