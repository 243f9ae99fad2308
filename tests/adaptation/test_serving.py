"""A model in a service: in threads, on a disk that it must not write to, pickled, and as ONNX."""

import copy
import pickle
import shutil
import sys
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from threadpoolctl import threadpool_info

import farfield
from farfield.cli import main
from tests import seams
from tests.support import ROOT, noise_images

pytestmark = pytest.mark.slow  # It fits many whole models of images.
FIRST, SECOND, THIRD = (ROOT / "tests/released" / n for n in ("1f826b1", "3f4919c", "8f0728e"))
SERVED = {
    "two backbones": (THIRD / "images_default.safetensors", THIRD / "new"),
    "batch norm": (FIRST / "clda.safetensors", FIRST / "images"),
    "adapted clips": (SECOND / "clips_adapted.safetensors", FIRST / "clips"),
    "kernels on clips": (FIRST / "amkl_frames.safetensors", FIRST / "clips"),
}


@pytest.fixture(params=SERVED)
def served(request, monkeypatch):
    """A model that has not answered yet, and its files. Its backbones take the large ones' path."""
    if request.param == "two backbones":
        seams.run_backbones_as_large_ones(monkeypatch)
    file, folder = SERVED[request.param]
    return farfield.load(file), sorted(folder.iterdir())


def test_predict_hashes_no_weights_and_writes_nothing(served, tmp_path, monkeypatch):
    model, files = served
    monkeypatch.setenv("FARFIELD_CACHE", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    seams.forbid_hashing_weights(monkeypatch)
    assert len(model.predict(files[:1] if model.kind == "videos" else files))
    assert not list(tmp_path.iterdir())


def test_threads_get_the_same_answers_and_change_no_setting(served, monkeypatch):
    model, files = served
    calls = [files[:1], files[1:2]] * 2 if model.kind == "videos" else [files, files[:1]] * 12
    expected = [copy.deepcopy(model).predict(each) for each in calls[:2]]

    def settings():
        with ThreadPoolExecutor(1) as pool:  # A new thread takes torch's shared number.
            shared = pool.submit(torch.get_num_threads).result()
        blas = [each["num_threads"] for each in threadpool_info()]
        return list(warnings.filters), shared, torch.get_num_threads(), blas

    # A race that leaves one of them changed is rare, so the calls that could are noted too.
    unsafe, enter, before = [], warnings.catch_warnings.__enter__, settings()
    with monkeypatch.context() as noting, ThreadPoolExecutor(4) as pool:
        noting.setattr(torch, "set_num_threads", unsafe.append)
        noting.setattr(
            warnings.catch_warnings,
            "__enter__",
            lambda self: unsafe.append(sys._getframe(1).f_code) or enter(self),
        )
        found = list(pool.map(model.predict, calls))
    assert unsafe == [] and settings() == before
    for number, table in enumerate(found):
        pd.testing.assert_frame_equal(table, expected[number % 2], atol=1e-5)


def test_batches_join_into_one_table_with_the_unreadable_files_named(tmp_path, monkeypatch):
    model, files = farfield.load(THIRD / "result"), sorted((THIRD / "new").iterdir())
    expected, gone = model.predict(files), [tmp_path / f"{number}.png" for number in range(4)]
    seams.answer_images_in_batches(monkeypatch, 3)
    with pytest.raises(farfield.UnreadableFilesError, match="4 of 20 files") as caught:
        model.predict([*gone[:3], *files[:7], gone[3], *files[7:]])
    assert list(caught.value.causes) == gone
    pd.testing.assert_frame_equal(caught.value.predictions, expected, atol=1e-5)
    assert list(model.predict([])) == list(expected)


def test_the_default_model_pickles_before_and_after_it_has_predicted(folders, backbones):
    model = farfield.adapt(*folders).model
    before = pickle.loads(pickle.dumps(model))
    expected = model.predict(folders[1])
    for twin in (before, pickle.loads(pickle.dumps(model))):
        pd.testing.assert_frame_equal(twin.predict(folders[1]), expected, atol=1e-5)


def test_an_unreadable_file_is_an_error_of_drift(tmp_path):
    files = shutil.copytree(THIRD / "new", tmp_path / "now")
    assert not farfield.drift(THIRD / "result", files).drifted
    (files / "empty.png").touch()
    with pytest.raises(SystemExit, match="(?s)error: 1 of 17 files can't be read.*empty.png"):
        main(["drift", str(THIRD / "result"), str(files)])


def paths_in(file, *folders):
    places = (ROOT, Path(torch.__file__).parent.parent, *folders)
    return [place for place in places if str(place).encode() in file.read_bytes()]


def test_no_file_holds_a_path_of_this_machine(folders, tiny_models, tmp_path):
    model = farfield.adapt(*folders, backbone=tiny_models / "dino").model
    model.save(tmp_path / "model")
    model.to_onnx(tmp_path / "onnx", all_outputs=True)
    assert farfield.load(tmp_path / "model").about["backbone"] == "dino"
    for name in ("model", "onnx"):
        assert paths_in(tmp_path / name, tiny_models.parent) == []


def test_a_stored_module_holds_no_path_and_pickles(tmp_path):
    module, images = torch.nn.Conv2d(3, 4, 3), noise_images(12)
    module.image_size = 16
    farfield.adapt((images, list("ab") * 6), images, backbone=module).model.save(tmp_path / "m")
    assert paths_in(tmp_path / "m") == []
    model = farfield.load(tmp_path / "m")
    scores = (each.predict(images)["score"] for each in (model, pickle.loads(pickle.dumps(model))))
    assert np.array_equal(*scores)
