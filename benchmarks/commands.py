"""Time and peak memory of a command with all its children (Linux).

python -m benchmarks.commands dvc repro
"""

import subprocess
import sys
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil


class Usage(NamedTuple):
    seconds: float
    resident: float  # GiB, with shared pages counted once
    needed: float  # GiB, without mapped files, whose pages the system can drop at any time


def _memory(process: psutil.Process) -> Counter[str]:
    kibibytes: Counter[str] = Counter()
    with suppress(psutil.Error, OSError):
        for member in (process, *process.children(recursive=True)):
            for line in Path(f"/proc/{member.pid}/smaps_rollup").read_text().splitlines()[1:]:
                name, size, _ = line.split()
                kibibytes[name.rstrip(":")] += int(size)
    return kibibytes


def measure(command: Sequence[str]) -> Usage:
    """The memory is sampled twice a second."""
    start, resident, needed = time.perf_counter(), 0, 0
    with psutil.Popen(command) as process:
        while process.poll() is None:
            now = _memory(process)
            resident, needed = max(resident, now["Pss"]), max(needed, now["Pss"] - now["Pss_File"])
            time.sleep(0.5)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
    return Usage(time.perf_counter() - start, resident / 2**20, needed / 2**20)


if __name__ == "__main__":
    print("{:.0f} s, {:.2f} GiB resident, {:.2f} GiB needed".format(*measure(sys.argv[1:])))
