"""`farfield predict` as a stream, a camera's frames, and what starting may import."""

import io
import os
import subprocess
import sys

import cv2
import numpy as np
import pandas as pd
import pytest
import timm
import torch
from PIL import Image

import farfield
from farfield.cli import main
from tests.support import ROOT, noise_images, save_as_timm, seeded

pytestmark = pytest.mark.slow  # It starts other processes.
RELEASED = ROOT / "tests/released/8f0728e"
MODEL, FILES = str(RELEASED / "images_hog.safetensors"), sorted((RELEASED / "new").iterdir())


def as_table(text):
    return pd.read_csv(io.StringIO(text))


def mobilenet(name, folder):
    """timm's own network, whose batch norms have seen some images, and a model on it."""
    with seeded(name):
        network = timm.create_model(name, num_classes=0)
        for layer in network.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1.0
                torch.nn.init.uniform_(layer.weight, 0.5, 1.5)
                torch.nn.init.normal_(layer.bias, 0, 0.2)
    images = noise_images(8, size=64)
    with torch.no_grad():
        network(normalised(images))
    save_as_timm(network, folder, 64)
    source = images[:4], ["a", "b"] * 2
    return network.eval(), farfield.adapt(source, images[4:], None, "source_only", folder).model


def normalised(images):
    mean, deviation = timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD
    return torch.tensor((images / 255 - mean) / deviation).float().permute(0, 3, 1, 2)


@pytest.mark.parametrize("name", ["mobilenetv3_large_100", "mobilenetv3_small_100"])
def test_a_stored_mobilenet_gives_the_features_of_timm(name, tmp_path):
    network, model = mobilenet(name, tmp_path / "timm")
    model.save(tmp_path / "first")
    loaded, images = farfield.load(tmp_path / "first"), noise_images(3, seed=1, size=64)
    with torch.no_grad():
        expected = network(normalised(images)).numpy()
    assert expected.std(0).mean() > 0.01
    assert np.allclose(farfield.embed(images, str(tmp_path / "first")), expected, atol=1e-4)
    scores = model.predict(expected).filter(like="score_")
    for each in (model, loaded):  # A logarithm shows a fault also in a score that is near 0.
        found = each.predict(images).filter(like="score_")
        assert np.allclose(np.log(found), np.log(scores), atol=1e-3)
    assert np.allclose(*(each.explain(images[0]) for each in (model, loaded)), atol=1e-4)
    loaded.save(tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


def test_the_command_answers_each_line_at_once_starts_lightly_and_ends_with_its_reader(tmp_path):
    mobilenet("mobilenetv3_small_100", tmp_path / "timm")[1].save(tmp_path / "model")
    command = [sys.executable, "-X", "importtime", "-m", "farfield", "predict", tmp_path / "model"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0, "cwd": ROOT}
    with (
        (tmp_path / "log").open("w") as log,
        subprocess.Popen([*command, "-"], stderr=log, **pipes) as process,
    ):
        assert process.stdout.readline().startswith(b"path,class,score")
        for file in (FILES[0], tmp_path / "gone.png", FILES[1]):
            process.stdin.write(os.fsencode(file) + b"\r\n")
            assert process.stdout.readline().startswith(os.fsencode(file))
        process.stdout.close()
        process.stdin.write(os.fsencode(FILES[2]) + b"\n")
        assert process.wait(60) == 141
    lines = (tmp_path / "log").read_text().splitlines()
    assert all(line.startswith("import time:") or "gone.png" in line for line in lines)
    imported = {line.split("|")[-1].strip() for line in lines}
    heavy = {"timm", "torchvision", "transformers", "sklearn", "torch._dynamo", "matplotlib", "cv2"}
    heavy |= {f"scipy.{part}" for part in ("linalg", "ndimage", "sparse", "special", "stats")}
    assert "torch" in imported and not {
        name for name in imported for each in heavy if f"{name}.".startswith(f"{each}.")
    }


def test_rows_are_printed_before_later_files_are_read(monkeypatch):
    expected, lines, opening = farfield.load(MODEL).predict(FILES), [], Image.open

    def noting(*arguments, **options):
        lines.append(printed.getvalue().count("\n"))
        return opening(*arguments, **options)

    monkeypatch.setattr(sys, "stdout", printed := io.StringIO())
    monkeypatch.setattr(Image, "open", noting)
    main(["predict", MODEL, *map(str, FILES)])
    assert sorted(set(lines)) == [0, 2, 4, 8, 16]
    pd.testing.assert_frame_equal(as_table(printed.getvalue()), expected, atol=1e-5)


def test_a_bad_line_gets_an_empty_row_and_the_others_are_answered_and_sorted(
    tmp_path, monkeypatch, capsys, caplog
):
    (tmp_path / "empty").mkdir()
    (named := tmp_path / "größe 1.png").write_bytes(FILES[0].read_bytes())
    text = f"\ufeff{named}\r\n\n{tmp_path / 'gone.png'}\n{tmp_path / 'empty'}\n{FILES[1]}"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode()), "cp1252"))
    with pytest.raises(SystemExit, match="2 of the files could not be read"):
        main(["predict", MODEL, "-", "--sort", str(tmp_path / "sorted")])
    found = as_table(capsys.readouterr().out)
    paths = named, tmp_path / "gone.png", tmp_path / "empty", FILES[1]
    assert found["path"].tolist() == list(map(str, paths))
    assert found.drop(columns="path").loc[[1, 2]].isna().all(axis=None)
    assert all(map(os.path.isfile, found["copy"][[0, 3]]))
    assert "gone.png: No such file" in caplog.text and "empty holds no images" in caplog.text
    with pytest.raises(SystemExit, match="`-` alone"):
        main(["predict", MODEL, "-", str(named)])


def test_lines_end_plainly_on_windows(monkeypatch):
    monkeypatch.setattr(os, "linesep", "\r\n")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), newline="\r\n"))
    main(["predict", MODEL, *map(str, FILES[:2])])
    assert written.getvalue().count(b"\r") == written.getvalue().count(b"\r\n") == 3


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_opencvs_frames_give_the_scores_of_their_files(channels, tmp_path):
    model = farfield.load(ROOT / "tests/released/1f826b1/clda.safetensors")
    pixels = np.dstack([noise_images(1)[0] // np.uint8([1, 2, 8]), np.full((16, 16), 255, "u1")])
    Image.fromarray(pixels[..., :channels].squeeze()).save(file := tmp_path / "frame.png")
    frame = cv2.imread(str(file), cv2.IMREAD_UNCHANGED)
    expected = model.predict(file)["score"][0]
    found = model.predict([frame, file, Image.open(file)], channel_order="BGR")["score"]
    assert np.allclose(found, expected, atol=1e-6)
    assert np.isclose(model.predict(frame)["score"][0], expected, atol=1e-6) == (channels == 1)
    assert np.allclose(model.explain(frame, channel_order="bgr"), model.explain(file))
    with pytest.raises(farfield.FarfieldError, match="allowed: rgb, bgr"):
        model.predict(frame, channel_order="gbr")
