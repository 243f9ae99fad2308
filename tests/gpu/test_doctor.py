"""`farfield doctor`, and what the owner of a GPU that torch can't use is told."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

import farfield
from farfield.cli import main
from tests import seams
from tests.support import noise_images


def block_of(capsys):
    said = capsys.readouterr().out
    assert said.endswith("\n```\n") and said.count("```") == 2
    return said.partition("```text\n")[2]


def embed_on(device):
    farfield.embed(noise_images(1), "hog", device=device)


@pytest.fixture
def one_check(monkeypatch):
    seams.give_the_doctor(monkeypatch, {"sum": lambda: (np.ones(2), np.ones(2))})


@pytest.fixture
def unused_gpu(monkeypatch):
    """NVIDIA's driver lists a GPU, and torch sees none."""
    listed = subprocess.CompletedProcess([], 0, b"NVIDIA GeForce RTX 4060\r\n")
    tools, run = {"nvidia-smi": "nvidia-smi"}, subprocess.run

    def run_or_list(command, **options):
        return listed if command[0] == "nvidia-smi" else run(command, **options)

    monkeypatch.setattr(shutil, "which", lambda name, *_, **__: tools.get(name))
    monkeypatch.setattr(subprocess, "run", run_or_list)
    seams.choose_the_device_anew(monkeypatch)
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
    seams.leave_the_doctor_no_models(monkeypatch)
    main(["doctor", "--device", "cpu"])
    assert block_of(capsys).count("with random weights): ok, ") == 3


def test_a_wrong_result_and_any_error_are_in_the_block_without_the_users_name(monkeypatch, capsys):
    def failing():
        raise OSError(f"no {Path.home() / 'weights'}")

    checks = {
        "wrong": lambda: (np.ones(2), np.full(2, 2)),
        "not a number": lambda: (np.full(2, np.nan), np.ones(2)),
        "failing": failing,
    }
    seams.give_the_doctor(monkeypatch, checks)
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
    embed_on("auto")
    with pytest.raises(farfield.FarfieldError) as refusal:
        embed_on("cuda")
    messages = [caplog.text, str(refusal.value)]
    for device in ("auto", "cuda"):
        with pytest.raises(SystemExit, match="1 of the checks failed"):
            main(["doctor", "--device", device])
        messages.append(block_of(capsys))
    for message in messages:
        assert "(NVIDIA GeForce RTX 4060)" in message and cause in message
        assert "pip uninstall torch" in message and "get-started/locally" in message


def test_nothing_is_said_to_one_who_chose_the_cpu_or_has_no_gpu(unused_gpu, monkeypatch, caplog):
    embed_on("cpu")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    embed_on("auto")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    unused_gpu.clear()
    embed_on("auto")
    assert not caplog.text
