"""Running a stage's networks: on which device and cores, and with which checkpoints."""

import logging
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from filelock import FileLock

import pipeline
from pipeline.core.errors import FarfieldError
from pipeline.core.files import fingerprint, remove
from pipeline.core.parallel import core_count, run_jobs
from pipeline.core.settings import Compute
from pipeline.networks import ranks
from pipeline.networks.devices import choose_device
from pipeline.networks.training import Runtime
from pipeline.stages.shared import paths
from pipeline.stages.shared.params import Params

log = logging.getLogger(__name__)
Result = TypeVar("Result")
LARGE_IMAGES = 96  # px; from here one run fills the cores, and several would fill the memory

# OpenMP's threads don't survive a fork, so only the jobs may start any.
torch.set_num_threads(1)


def load_pixels() -> np.ndarray:
    return np.load(paths.PIXELS, mmap_mode="r")


@contextmanager
def resumable(params: Params, stage: str, *inputs: Path) -> Iterator[Runtime]:
    """Checkpoints that only the same params, inputs and code find. Success deletes them."""
    code = Path(pipeline.__file__).parent
    settings = params.model_dump(exclude={"compute"})
    name = fingerprint(stage, settings, ranks.world_size(), code, paths.IMAGE_MANIFEST, *inputs)
    folder, device = (
        paths.cache("checkpoints") / name,
        ranks.my_device(choose_device(params.device)),
    )
    if device.type == "cuda":
        torch.cuda.set_device(device)
        torch.backends.cudnn.benchmark = True
    compiled = params.compute.compile if device.type == "cuda" else "none"
    runtime = Runtime(device, compiled, folder, params.compute.checkpoint_seconds)
    if not ranks.writes():
        yield runtime
        return
    folder.parent.mkdir(parents=True, exist_ok=True)
    # A stage outlives a dvc that was killed, and two must not share one checkpoint.
    lock = FileLock(folder.with_suffix(".lock"))
    if _is_held(lock):
        log.info("waiting for an earlier run of this stage, which is still going")
    with lock:
        yield runtime
        remove(folder)


def _is_held(lock: FileLock) -> bool:
    try:
        with lock.acquire(blocking=False):
            return False
    except TimeoutError:
        return True


def run_on_cores(jobs: Sequence[Callable[[], Result]], params: Params) -> list[Result]:
    """Small networks use the cores best with one run on each."""
    recipe, cores = params.chosen_recipe, core_count(params.compute.workers)
    alone = (
        choose_device(params.device).type == "cuda"
        or ranks.world_size() > 1
        or (recipe.image_size >= LARGE_IMAGES and not recipe.frozen)
    )
    workers = 1 if alone else max(1, min(cores, len(jobs)))
    threads = max(1, cores // workers // ranks.local_size())
    return run_jobs([partial(_with_threads, job, threads) for job in jobs], workers)


def _with_threads(job: Callable[[], Result], threads: int) -> Result:
    torch.set_num_threads(threads)
    return job()


def needs_launch(compute: Compute) -> bool:
    return compute.processes * compute.nodes > 1 and "RANK" not in os.environ


def launch(compute: Compute, module: str, *arguments: str) -> None:
    """Run a stage again under torchrun."""
    meeting = ["--standalone", "--local-addr=127.0.0.1"]
    if compute.nodes > 1:
        meeting = [
            "--rdzv-backend=c10d",
            f"--rdzv-endpoint={compute.rendezvous}",
            "--rdzv-id=farfield",
        ]
    sizes = [f"--nproc-per-node={compute.processes}", f"--nnodes={compute.nodes}"]
    command = [sys.executable, "-m", "torch.distributed.run", *sizes, *meeting, "-m", module]
    if subprocess.run([*command, *arguments], check=False).returncode:
        raise FarfieldError("a process under torchrun failed: its message is above")
