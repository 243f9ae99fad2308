"""Spreading work over the cores of one machine, or over a Dask cluster."""

import ctypes
import multiprocessing
import os
import platform
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import joblib
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from farfield.core import portability
from farfield.core.errors import FarfieldError

Item = TypeVar("Item")
Result = TypeVar("Result")
_MOST_ON_WINDOWS = 61  # processes in one pool


def progress(items: Iterable[Item] | None, label: str, **options: Any) -> tqdm:
    """A bar with the time left, shown only in a terminal and only for work that takes a while."""
    options["disable"] = options.get("disable") or not sys.stderr.isatty()
    return tqdm(items, label, delay=1, mininterval=0.2, leave=False, **options)


def core_count(workers: int | str = "auto") -> int:
    return workers if isinstance(workers, int) else joblib.cpu_count()


@contextmanager
def cluster(workers: int | str = "auto", scheduler: str | None = None) -> Iterator[None]:
    """Send `spread` calls to local processes, or to the Dask scheduler at this address."""
    if scheduler is None:
        with joblib.parallel_config(n_jobs=core_count(workers)):
            yield
        return
    try:
        from distributed import Client

        client = Client(scheduler, timeout=15)
    except ImportError as error:
        raise FarfieldError("compute.scheduler needs Dask: install the `cluster` extra") from error
    except OSError as error:
        raise FarfieldError(f"compute.scheduler: no Dask scheduler at {scheduler}") from error
    with client, joblib.parallel_config(backend="dask", n_jobs=-1):
        # If a cluster has just one thread, as a lone GPU's worker may, joblib would work here.
        backend = joblib.parallel.get_active_backend()[0]
        threads = backend.effective_n_jobs
        backend.effective_n_jobs = lambda n_jobs: max(2, threads(n_jobs))
        yield


def on_cluster() -> bool:
    """Whether the enclosing `cluster` is a Dask scheduler's."""
    return "Dask" in type(joblib.parallel.get_active_backend()[0]).__name__


def spread(
    work: Callable[..., Result], items: Sequence[Any], label: str, *shared: Any
) -> Iterator[Result]:
    """Yield `work(item, *shared)` in order, computed wherever the enclosing `cluster` says.

    Paths must be absolute: a worker, even a local one, may be in another working folder.
    """
    if len(items) <= 1:
        yield from (work(item, *shared) for item in items)
        return
    calls = (joblib.delayed(_in_worker)(work, item, *shared) for item in items)
    yield from progress(joblib.Parallel(return_as="generator")(calls), label, total=len(items))


def _in_worker(work: Callable[..., Result], *arguments: Any) -> Result:
    if multiprocessing.parent_process():
        keep_freed_memory()
    return work(*arguments)


def ahead(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int, lead: int = 0
) -> Iterator[Result]:
    """Yield `work(item)` in order, while threads already work on the next items.

    Each thread has one of those, and `lead` more may wait their turn.
    """
    with ThreadPoolExecutor(threads) as pool:
        started: deque[Future[Result]] = deque()
        for item in items:
            started.append(pool.submit(work, item))
            if len(started) > threads + lead:
                yield started.popleft().result()
        yield from (future.result() for future in started)


@cache
def keep_freed_memory() -> None:
    """glibc returns large blocks to the system at once, and each step would fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 2**28)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)


def _start_worker() -> None:
    threadpool_limits(1, user_api="blas")
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for a copy that is loaded later, as SciPy's is

    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def run_jobs(jobs: Sequence[Callable[[], Result]], workers: int) -> list[Result]:
    """Run jobs in local processes that die with this one.

    On Linux they are forked, so that they share one import of torch: its seconds and its memory.
    The caller must not have started OpenMP threads, which don't survive a fork.
    """
    workers = min(workers, len(jobs), _MOST_ON_WINDOWS if portability.on_windows() else workers)
    if workers <= 1:
        return [job() for job in jobs]
    context = multiprocessing.get_context("fork" if portability.SYSTEM == "linux" else "spawn")
    with ProcessPoolExecutor(workers, context, initializer=_start_worker) as pool:
        futures = [pool.submit(job) for job in jobs]
        try:
            return [future.result() for future in futures]
        finally:
            pool.shutdown(cancel_futures=True)
