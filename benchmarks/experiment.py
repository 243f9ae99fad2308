"""How much of `dvc exp run -S tau=0.2` is neither training nor evaluation, in a copy."""

import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import Row, timed


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch, "project")
        # Without `runs`, DVC can't restore an earlier run of the same experiment.
        shutil.copytree(".", project, symlinks=True, ignore=shutil.ignore_patterns(".venv", "runs"))

        def dvc(*arguments: str) -> str:
            command = ["dvc", *arguments]
            return subprocess.check_output(
                command, cwd=project, stderr=subprocess.STDOUT, text=True
            )

        dvc("repro")
        whole, log = timed(lambda: dvc("exp", "run", "-S", "tau=0.2"))
        print(dvc("metrics", "diff"), file=sys.stderr)
    work = sum(map(float, re.findall(r"(?:pretrain|evaluate) \w+ took ([\d.]+) s", log)))
    yield Row("`exp run`: the rest, against the whole", "s", whole - work, whole, "< 0.25")
