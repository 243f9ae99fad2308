"""A failed write, and too little memory, as the command line reports them."""

import codecs
import shutil
import signal
import sys
from contextlib import contextmanager

import numpy as np
import pytest

import farfield
from farfield.cli import main
from farfield.core.files import atomic_folder, write_array
from tests import seams
from tests.support import ROOT, write_images

RELEASE = ROOT / "tests/released/1f826b1"
PREDICT = ["predict", str(RELEASE / "clda.safetensors"), str(RELEASE / "images")]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="It needs Linux's limits")


@contextmanager
def files_of_at_most(size):
    import resource

    limits, handler = (
        resource.getrlimit(resource.RLIMIT_FSIZE),
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@on_linux
def test_a_write_that_fails_midway_names_the_file_as_the_user_knows_it(tmp_path):
    write_images(tmp_path, ("day", "dusk"), each=3)
    result = farfield.adapt(tmp_path / "day", tmp_path / "dusk", backbone="hog")
    message = r"out/model.safetensors can't be written \(File too large\): choose a disk"
    with pytest.raises(farfield.FarfieldError, match=message), files_of_at_most(20_000):
        result.save(tmp_path / "out")
    with (
        pytest.raises(farfield.FarfieldError, match="stage/a.npy can't be written .File too large"),
        files_of_at_most(20_000),
        atomic_folder(tmp_path / "stage") as folder,
    ):
        write_array(folder / "a.npy", np.zeros(10**5))
    assert not list(tmp_path.rglob(".partial*"))


def test_a_file_in_the_way_is_named_and_a_failed_read_is_no_failed_write(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(SystemExit, match="file/study can't be written .*: choose another path"):
        main(["init", str(tmp_path / "file/study")])
    with pytest.raises(FileNotFoundError), atomic_folder(tmp_path / "out") as folder:
        shutil.copy(tmp_path / "missing", folder)


@on_linux
def test_a_full_standard_output_is_named(monkeypatch):
    with open("/dev/full", "wb", buffering=0) as full:
        monkeypatch.setattr(sys, "stdout", codecs.getwriter("utf-8")(full))
        with pytest.raises(SystemExit, match="standard output can't be written .*free some space"):
            main(PREDICT)


@pytest.mark.parametrize(
    ("when", "words"),
    [
        ("reading a model", "not enough memory for .*clda.safetensors: close other"),
        ("building a model", "not enough memory for .*clda.safetensors: close other"),
        ("answering", "not enough memory for .*images: give fewer files"),
        ("resizing", "ant.png: too large for the free memory: shrink it"),
    ],
)
def test_too_little_memory_names_the_file_and_the_remedy(monkeypatch, tmp_path, when, words):
    monkeypatch.setenv("FARFIELD_CACHE", str(tmp_path))
    seams.run_out_of_memory(monkeypatch, when)
    with pytest.raises(SystemExit, match=words):
        main(PREDICT)
