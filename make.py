"""Install, run and check this checkout, on Windows, macOS or Linux.

    python make.py install   make .venv, with the pinned versions of constraints.txt
    python make.py run       dvc repro, on the built-in data
    python make.py test      pytest
    python make.py lint      ruff and mypy
    python make.py docs      build the manual into site/
    python make.py bench     speed against peers
    python make.py floors    the tests, with each dependency at its lowest declared version

Each task first installs what it needs. Further arguments go to the task's program.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PYTEST = ["pytest", "-n", "2", "--dist", "loadgroup"]
# Each task's extra of pyproject.toml, and the modules that it runs.
TASKS: dict[str, tuple[str, list[list[str]]]] = {
    "install": ("base", []),
    "run": ("base", [["dvc", "repro"]]),
    "test": ("dev", [PYTEST]),
    "lint": ("dev", [["ruff", "check", "."], ["ruff", "format", "--check", "."], ["mypy"]]),
    "docs": ("dev", [["mkdocs", "build", "--quiet"]]),
    "bench": ("bench", [["benchmarks"]]),
    "floors": ("dev", [PYTEST]),
}


def run_module(venv: Path, *arguments: str) -> None:
    """Run as in the activated environment, since DVC's stages look for `python` on the PATH."""
    python = python_of(venv)
    path = os.pathsep.join([str(python.parent), os.environ.get("PATH", "")])
    subprocess.run(
        [python, "-m", *arguments], cwd=ROOT, env=os.environ | {"PATH": path}, check=True
    )


def python_of(venv: Path) -> Path:
    return venv / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def install(venv: Path, extra: str, lowest: bool) -> None:
    """Do nothing if the extra was installed after the last change of the requirements."""
    if not python_of(venv).exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    project, pins, stamp = ROOT / "pyproject.toml", ROOT / "constraints.txt", venv / f".{extra}"
    if stamp.exists() and all(f.stat().st_mtime <= stamp.stat().st_mtime for f in (project, pins)):
        return
    if lowest:
        bounds = re.findall(r'"([\w-]+)>=([\d.]+)"', project.read_text("utf-8"))
        (pins := venv / "pins").write_text("\n".join(map("==".join, bounds)), "utf-8")
    print(f"Installing into {venv.name}. The first time, this takes some minutes.", file=sys.stderr)
    options = "--quiet", "--disable-pip-version-check", "-c", str(pins.relative_to(ROOT))
    run_module(venv, "pip", "install", *options, "-e", "." if extra == "base" else f".[{extra}]")
    for name in ("base", extra):
        (venv / f".{name}").touch()


def main(task: str = "", *arguments: str) -> None:
    if task not in TASKS:
        sys.exit(__doc__)
    extra, commands = TASKS[task]
    venv = ROOT / (".venv-floors" if task == "floors" else ".venv")
    try:
        install(venv, extra, lowest=task == "floors")
        for command in commands:
            run_module(venv, *command, *arguments)
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)


if __name__ == "__main__":
    main(*sys.argv[1:])
