"""make.py, in a checkout whose environment has stand-ins for pip, dvc and pytest."""

import os
import re
import shutil
import subprocess
import sys
import venv

from tests.support import ROOT

STAND_IN = """
import os, shutil, sys
print(__spec__.name, *sys.argv[1:])
assert os.path.dirname(shutil.which("python")) == os.path.dirname(sys.executable)
sys.exit(3 if "--fail" in sys.argv else 0)
"""


def test_the_readmes_commands_install_once_and_run_in_the_environment(tmp_path):
    checkout = tmp_path / "my clone"
    venv.create(checkout / ".venv")
    for name in ("make.py", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, checkout)
    for name in ("pip", "dvc", "pytest"):
        (checkout / f"{name}.py").write_text(STAND_IN, "utf-8")

    def make(*arguments):
        command = [sys.executable, checkout / "make.py", *arguments]
        done = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, encoding="utf-8")
        return done.returncode, done.stdout

    run, test = re.findall(r"^python make.py (\w+)$", (ROOT / "README.md").read_text("utf-8"), re.M)
    assert re.fullmatch(r"pip install .*-c constraints.txt -e \.\ndvc repro\n", make(run)[1])
    assert make(run) == (0, "dvc repro\n")
    assert re.fullmatch(r"pip install .* \.\[dev\]\npytest .*\n", make(test)[1])
    assert make(run, "--fail") == (3, "dvc repro --fail\n")
    os.utime(checkout / ".venv/.base", (0, 0))  # as if the requirements had changed since
    assert make(run)[1].startswith("pip install")
    assert f"make.py {test}\n" in (ROOT / ".ci/run").read_text("utf-8")
