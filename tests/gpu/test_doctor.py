"""`farfield doctor`, and what the owner of a GPU that torch can't use is told."""

import subprocess
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from farfield import doctor
from farfield.cli import main
from farfield.core.errors import FarfieldError
from farfield.networks import devices


def block_of(capsys):
    said = capsys.readouterr().out
    assert said.endswith("\n```\n") and said.count("```") == 2
    return said.partition("```text\n")[2]


@pytest.fixture
def one_check(monkeypatch):
    monkeypatch.setattr(doctor, "_checks", lambda: {"sum": lambda _: (np.ones(2), np.ones(2))})


@pytest.fixture
def unused_gpu(monkeypatch):
    """NVIDIA's driver lists a GPU, and torch sees none."""
    listed = subprocess.CompletedProcess([], 0, b"NVIDIA GeForce RTX 4060\r\n")
    tools = {"nvidia-smi": "nvidia-smi"}
    monkeypatch.setattr(devices, "shutil", Mock(which=tools.get))
    monkeypatch.setattr(devices, "subprocess", Mock(run=lambda *_, **__: listed))
    monkeypatch.setattr(devices, "_best_device", devices._best_device.__wrapped__)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return tools


def test_it_tries_each_experiment_and_default_backbone(gpu, backbones, clip_backbone, capsys):
    main(["doctor"])
    block = block_of(capsys)
    assert f"torch {torch.__version__.partition('+')[0]}" in block
    assert "cuda (Pretend GPU, compute capability 8.6)" in block
    assert block.count(": ok, ") == 9 and "not downloaded" not in block
    assert gpu.count("linear", torch.bfloat16)


def test_it_downloads_nothing_and_tries_stand_ins(monkeypatch, capsys):
    monkeypatch.setattr(doctor, "is_downloaded", lambda name: False)
    monkeypatch.setattr(doctor, "fetch_pretrained", None)
    monkeypatch.setattr(doctor, "_on_both", lambda *_: (np.ones(2), np.ones(2)))
    main(["doctor", "--device", "cpu"])
    assert block_of(capsys).count("with random weights): ok, ") == 3


def test_a_wrong_result_and_any_error_are_in_the_block_without_the_users_name(monkeypatch, capsys):
    def failing(runtime):
        raise OSError(f"no {Path.home() / 'weights'}")

    checks = {
        "wrong": lambda _: (np.ones(2), np.full(2, 2)),
        "not a number": lambda _: (np.full(2, np.nan), np.ones(2)),
        "failing": failing,
    }
    monkeypatch.setattr(doctor, "_checks", lambda: checks)
    monkeypatch.setattr(Path, "home", lambda: Path("/home/ada"))
    with pytest.raises(SystemExit, match="3 of the checks failed"):
        main(["doctor", "--device", "cpu"])
    block = block_of(capsys)
    assert "wrong: FAILED: 50.0% from" in block and "failing: FAILED: OSError: no ~" in block


@pytest.mark.parametrize(
    ("cuda", "cause"), [(None, "built without CUDA"), ("13.0", "update NVIDIA's driver")]
)
def test_the_owner_of_an_unused_gpu_is_told_the_remedy(
    cuda, cause, unused_gpu, one_check, monkeypatch, caplog, capsys
):
    monkeypatch.setattr(torch.version, "cuda", cuda)
    assert devices.choose_device("auto") == devices.CPU
    with pytest.raises(FarfieldError) as refusal:
        devices.choose_device("cuda")
    messages = [caplog.text, str(refusal.value)]
    for device in ("auto", "cuda"):
        with pytest.raises(SystemExit, match="1 of the checks failed"):
            main(["doctor", "--device", device])
        messages.append(block_of(capsys))
    for message in messages:
        assert "(NVIDIA GeForce RTX 4060)" in message and cause in message
        assert "pip uninstall torch" in message and "get-started/locally" in message


def test_nothing_is_said_to_one_who_chose_the_cpu_or_has_no_gpu(unused_gpu, monkeypatch, caplog):
    devices.choose_device("cpu")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    devices.choose_device("auto")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    unused_gpu.clear()
    assert devices.choose_device("auto") == devices.CPU and not caplog.text
