"""How much of `dvc exp run -S tau=0.2` is neither training nor evaluation.

It works in a new project with the default params, and so takes two whole runs' time.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import yaml

from benchmarks.measuring import Row
from farfield.project import create_project

# Stands in for `python -m MODULE`, and logs the time of the stage's `main`, without its imports.
TIMED = """
import importlib, sys, time
from pipeline.stages.shared.runner import run_stage
module = importlib.import_module(sys.argv.pop(1))
start = time.perf_counter()
run_stage(module.main)
with open("data/times.log", "a") as log:
    print(module.__name__.rpartition(".")[2], time.perf_counter() - start, file=log)
"""


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch)
        create_project(project)
        (project / "timed.py").write_text(TIMED)
        plan = yaml.safe_load((project / "dvc.yaml").read_text())
        for stage in plan["stages"].values():
            stage["cmd"] = stage["cmd"].replace("python -m", "python timed.py")
        (project / "dvc.yaml").write_text(yaml.safe_dump(plan, sort_keys=False))

        def dvc(*arguments: str) -> None:
            subprocess.run(["dvc", *arguments], cwd=project, stdout=sys.stderr, check=True)

        dvc("repro")
        (project / "data/times.log").unlink()
        start = time.perf_counter()
        dvc("exp", "run", "-S", "tau=0.2")
        whole = time.perf_counter() - start
        lines = [line.split() for line in (project / "data/times.log").read_text().splitlines()]
    work = sum(float(seconds) for stage, seconds in lines if stage in ("pretrain", "evaluate"))
    yield Row("`exp run`: the rest, against the whole", "s", whole - work, whole, "< 0.25")
