"""Extraction and distances on a real Dask cluster on this machine."""

import os

import numpy as np
import psutil
import pytest

from farfield.core.files import file_digest
from farfield.core.parallel import cluster, spread
from farfield.core.settings import Extraction
from farfield.networks import kept_features
from farfield.networks.devices import CPU
from farfield.networks.encoders import hog_encoder
from farfield.video import frames
from farfield.video.codebooks import fit_codebook
from farfield.video.distances import pairwise_distances
from farfield.video.features import ClipFeatures, extract_features, extract_once
from farfield.video.pyramids import Pyramids, build_pyramids
from tests.clips import write_clips
from tests.support import noise_images

pytestmark = pytest.mark.slow  # It starts other processes.
distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def scheduler():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, **options) as running:
        yield running.scheduler_address


def test_a_cluster_gives_what_one_process_does(scheduler, tmp_path):
    paths = sorted(write_clips(tmp_path / "clips", each=2).rglob("*.avi"))
    with cluster(scheduler=scheduler):
        files = extract_once(paths, list(map(file_digest, paths)), Extraction(), tmp_path / "kept")
    clips = list(map(ClipFeatures.load, files))
    assert np.array_equal(clips[5].st, extract_features(paths[5], Extraction()).st)
    codebooks = {name: fit_codebook(getattr(clips[0], name), 10, 0) for name in ("sift", "st")}
    pyramids = Pyramids.of([build_pyramids(clip, codebooks)["sift"] for clip in clips])
    with cluster(scheduler=scheduler):
        far = pairwise_distances("sift", pyramids, tmp_path / "far", tile=3)
    assert np.array_equal(far, pairwise_distances("sift", pyramids, tmp_path / "near", tile=3))


def test_the_work_of_a_killed_worker_is_done_again(scheduler, tmp_path):
    mark = tmp_path / "killed"

    def square(number):
        distributed.get_worker()  # raises anywhere but on a worker
        if number == 5 and not mark.exists():
            mark.touch()
            psutil.Process().kill()
        return number**2

    with cluster(scheduler=scheduler):
        assert list(spread(square, range(12), "squares")) == [n**2 for n in range(12)]
    assert mark.exists()


def test_a_lone_worker_gets_the_work():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=1, **options) as running,
        cluster(scheduler=running.scheduler_address),
    ):
        assert os.getpid() not in set(spread(lambda _: os.getpid(), range(3), "processes"))


def test_embedding_runs_on_the_workers_with_the_same_result(scheduler, tmp_path, monkeypatch):
    encoder, images = hog_encoder(256), list(noise_images(70))
    clips = sorted(write_clips(tmp_path / "clips", each=2).rglob("*.avi"))

    def features(cache):
        pictures = kept_features.embed_pictures(encoder, images, CPU, tmp_path / cache)[0]
        return np.r_[pictures, frames.backbone_features(clips, encoder, CPU, tmp_path / cache)]

    near = features("near")
    for module in (kept_features, frames):
        monkeypatch.delattr(module, "frozen_features")  # in this process alone
    with cluster(scheduler=scheduler):
        assert np.allclose(features("far"), near, atol=1e-6)


def test_relative_paths_reach_workers_in_another_folder(scheduler, tmp_path, monkeypatch):
    clips = sorted(write_clips(tmp_path / "clips", each=2).rglob("*.avi"))
    monkeypatch.chdir(tmp_path)
    relative, encoder = [clip.relative_to(tmp_path) for clip in clips], hog_encoder(32)
    with cluster(scheduler=scheduler):
        files = extract_once(relative, list(map(file_digest, clips)), Extraction(), tmp_path)
        seen = frames.backbone_features(relative, encoder, CPU, tmp_path)
    assert np.array_equal(
        ClipFeatures.load(files[5]).st, extract_features(clips[5], Extraction()).st
    )
    assert np.allclose(seen[5], frames.frame_features(clips[5], encoder, CPU), atol=1e-6)
