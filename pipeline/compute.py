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

import torch
from filelock import FileLock

from farfield.core.errors import FarfieldError
from farfield.core.files import fingerprint, remove
from farfield.core.methods import LIBRARY
from farfield.core.parallel import core_count, run_jobs
from farfield.core.portability import on_windows
from farfield.core.settings import Compute
from farfield.networks import ranks
from farfield.networks.devices import choose_device, prepare_device
from farfield.networks.training import Runtime
from pipeline import paths
from pipeline.params import Params

log = logging.getLogger(__name__)
Result = TypeVar("Result")
LARGE_IMAGES = 96  # px; from here one run fills the cores, and several would fill the memory


@contextmanager
def resumable(params: Params, stage: str, *inputs: Path) -> Iterator[Runtime]:
    """Where and how to train, with checkpoints that are deleted on success.

    A checkpoint's name is a hash of the params, inputs and code, so no other run resumes from it.
    """
    code = LIBRARY, Path(__file__).parent, paths.METHODS
    settings = params.model_dump(exclude={"compute"})
    name = fingerprint(stage, settings, ranks.world_size(), *code, paths.IMAGE_MANIFEST, *inputs)
    folder, device = (
        paths.cache("checkpoints") / name,
        ranks.my_device(choose_device(params.device)),
    )
    prepare_device(device, params.compute.deterministic)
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
    """Run training jobs: small networks side by side, one on each core, and large ones in turn."""
    recipe, cores = params.chosen_recipe, core_count(params.compute.workers)
    alone = (
        choose_device(params.device).type != "cpu"
        or torch.cuda.is_initialized()  # by the trial of a GPU, and it does not survive a fork
        or ranks.world_size() > 1
        or (recipe.image_size >= LARGE_IMAGES and not (recipe.frozen or recipe.trained_blocks))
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
    if on_windows():
        raise FarfieldError(
            "compute.processes and compute.nodes must be 1 on Windows, where PyTorch is built "
            "without the libraries that torchrun needs. For several GPUs, use Linux or WSL"
        )
    meeting = ["--standalone", "--local-addr=127.0.0.1"]
    if compute.nodes > 1:
        meeting = [
            "--rdzv-backend=c10d",
            f"--rdzv-endpoint={compute.rendezvous}",
            "--rdzv-id=farfield",
        ]
    sizes = [f"--nproc-per-node={compute.processes}", f"--nnodes={compute.nodes}"]
    command = [sys.executable, "-m", "torch.distributed.run", *sizes, *meeting, "-m", module]
    environment = os.environ | ({"PYTHONSAFEPATH": "1"} if sys.flags.safe_path else {})
    if subprocess.run([*command, *arguments], env=environment, check=False).returncode:
        raise FarfieldError("a process under torchrun failed: its message is above")
