"""Making a new project."""

import shutil
import subprocess
from pathlib import Path

import pipeline
from pipeline.core.errors import FarfieldError

TEMPLATE = (
    "dvc.yaml",
    "params.yaml",
    ".gitignore",
    ".dvcignore",
    "data/README.md",
    ".dvc/config",
    ".dvc/.gitignore",
)


def _template_folder() -> Path:
    """A wheel carries the files in the package; a checkout has them at its root."""
    packaged = Path(__file__).with_name("template")
    return packaged if packaged.is_dir() else Path(__file__).parent.parent


def create_project(folder: Path) -> None:
    """The project gets its own copy of the pipeline's code, so that DVC can track it as a dep."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise FarfieldError(f"{folder} is not empty: name a new folder")
    if not shutil.which("git"):
        raise FarfieldError("git is needed, and was not found")
    folder.mkdir(parents=True, exist_ok=True)

    def run(*command: str, check: bool = True) -> bool:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        if check and done.returncode:
            raise FarfieldError(f"`{' '.join(command)}` failed: {done.stderr.strip()}")
        return not done.returncode

    run("git", "init", "--quiet")
    for name in TEMPLATE:
        (folder / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(_template_folder() / name, folder / name)
    code = Path(pipeline.__file__).parent
    shutil.copytree(code, folder / "pipeline", ignore=shutil.ignore_patterns("__pycache__"))
    run("git", "add", "--all")
    # `dvc exp run` needs a commit, also where git has not been told who the user is.
    known = run("git", "var", "GIT_COMMITTER_IDENT", check=False)
    author = () if known else ("-c", "user.name=Farfield", "-c", "user.email=farfield@localhost")
    run("git", *author, "commit", "--quiet", "--message", "Start a Farfield project")
