"""Running a stage as a program: params, logging, and errors as one line."""

import gc
import logging
import sys
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from importlib import import_module
from pathlib import Path

from farfield.core.errors import FarfieldError, OutOfMemory, needing_memory
from farfield.core.parallel import keep_freed_memory
from pipeline.params import load_params


def run_stage(main: Callable[..., None]) -> None:
    """Call `main` with the validated params and the stage's matrix values."""
    logging.basicConfig(format="%(message)s")
    for package in ("farfield", "pipeline", "__main__"):
        logging.getLogger(package).setLevel(logging.INFO)
    keep_freed_memory()
    start = time.perf_counter()
    stage = " ".join([Path(sys.argv[0]).stem, *sys.argv[1:]])
    try:
        with needing_memory(f"the stage {stage}", "lower compute.workers"):
            params = load_params()
            # `dvc repro --single-item` leaves check_params out. The import is by name, or each
            # stage's stamp would cover all the code that makes stamps.
            import_module("pipeline.stamps").refresh_stamp(params, stage.replace(" ", "@"))
            main(params, *sys.argv[1:])
    except (FarfieldError, OSError, OutOfMemory) as error:
        sys.exit(f"error: {error}")
    except BrokenExecutor:
        sys.exit("error: a process ran out of memory or was killed: lower compute.workers")
    gc.freeze()  # The last collection, at exit, would take a second and free nothing of use.
    if (seconds := time.perf_counter() - start) >= 1:
        logging.getLogger(__name__).info("%s took %.1f s", stage, seconds)
