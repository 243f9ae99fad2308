"""Running programs as a user does, and changing a project's params."""

import atexit
import os
import re
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import yaml

from tests import warm
from tests.support import ROOT


def environment():
    """As a user has it after activating the virtual environment."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    identity = {
        f"GIT_{role}_{key}": value
        for role in ("AUTHOR", "COMMITTER")
        for key, value in (("NAME", "Test"), ("EMAIL", "test@localhost"))
    }
    return os.environ | identity | {"PATH": path, "PYTHONPATH": str(ROOT)}


@cache
def warm_folder():
    folder = tempfile.TemporaryDirectory()
    server = warm.start(Path(folder.name))
    atexit.register(lambda: (server.communicate(), folder.cleanup()))
    return folder.name


def run(*command, cwd=ROOT, succeeds=True):
    """On Linux, `dvc`, its stages and `python -m` start from tests/warm.py."""
    command, variables = list(map(str, command)), environment()
    if sys.platform == "linux" and (command[0] == "dvc" or command[:2] == [sys.executable, "-m"]):
        variables["PATH"] = f"{warm_folder()}{os.pathsep}{variables['PATH']}"
        command = (
            ["python", "-P", "-m", *command] if command[0] == "dvc" else ["python", *command[1:]]
        )
    done = subprocess.run(
        command, cwd=cwd, env=variables, capture_output=True, encoding="utf-8", errors="replace"
    )
    assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
    return done


def change(project, **changes):
    """A double underscore in a key stands for a dot."""
    params = yaml.safe_load((project / "params.yaml").read_text())
    for key, value in changes.items():
        *sections, last = key.split("__")
        section = params
        for name in sections:
            section = section[name]
        section[last] = value
    (project / "params.yaml").write_text(yaml.safe_dump(params))


def stages_run(done):
    return set(re.findall(r"Running stage '([^'@]+)", done.stdout)) - {"check_params"}
