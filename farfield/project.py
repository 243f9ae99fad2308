"""Making a new project, and bringing an older one up to date."""

import hashlib
import json
import re
import shutil
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from farfield.core.errors import FarfieldError
from farfield.core.files import make_folder, read_json, read_text, remove, write_json, write_text

TEMPLATE = (
    "dvc.yaml",
    "params.yaml",
    ".gitattributes",
    ".gitignore",
    ".dvcignore",
    "data/README.md",
    ".dvc/config",
    ".dvc/.gitignore",
    ".dvc/plots/curves.json",
)
# The hashes of the files as Farfield wrote them, which tell whether the user has changed one.
_RECORD, _RECORD_VERSION = ".dvc/farfield.json", 1


def _template_folder() -> Path:
    """A wheel carries the files in the package; a checkout has them at its root."""
    packaged = Path(__file__).with_name("template")
    return packaged if packaged.is_dir() else Path(__file__).parent.parent


def _template() -> dict[str, str]:
    texts = {name: (_template_folder() / name).read_text("utf-8") for name in TEMPLATE}
    # -P keeps a pipeline.py of the user's own from hiding the installed stages.
    return texts | {"dvc.yaml": texts["dvc.yaml"].replace("python -m", "python -P -m")}


def shipped_params() -> str:
    """The text of a new project's params.yaml."""
    return (_template_folder() / "params.yaml").read_text("utf-8")


def _hash(content: bytes) -> str:
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:16]


def _write_record(folder: Path, hashes: dict[str, str]) -> None:
    write_json(folder / _RECORD, {"version": _RECORD_VERSION, "files": hashes})


def _own_params(text: str, data: Mapping[str, str], recipe: str | None) -> str:
    """params.yaml for this data, with the lines that would run on built-in data turned off."""
    values = {"recipe": recipe} if recipe else {}
    if data:
        values |= dict.fromkeys(("images", "videos", "features"), "none")
        text = text.replace("source: digits/mnist", "source: none")
    for key, name in data.items():
        values[key] = str(Path(name).absolute()) if Path(name).exists() else name
    for key, value in values.items():
        found = re.search(rf"^{key}: (\S+)", text, re.MULTILINE)
        assert found is not None
        text = text[: found.start(1)] + json.dumps(value, ensure_ascii=False) + text[found.end(1) :]
    return text


def create_project(folder: Path, recipe: str | None = None, **data: str) -> None:
    """Write the project's own files, and commit them. The code stays in the installed package.

    `data` may name the `images`, `videos` and `features` of params.yaml.
    """
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise FarfieldError(f"{folder} is not empty: name a new folder")
    if not shutil.which("git"):
        raise FarfieldError("git is needed, and was not found")
    make_folder(folder)

    def run(*command: str, check: bool = True) -> bool:
        done = subprocess.run(
            command,
            cwd=folder,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
        if check and done.returncode:
            raise FarfieldError(f"`{' '.join(command)}` failed: {done.stderr.strip()}")
        return not done.returncode

    run("git", "init", "--quiet")
    texts = _template()
    texts["params.yaml"] = _own_params(texts["params.yaml"], data, recipe)
    for name, text in texts.items():
        write_text(folder / name, text)
    _write_record(folder, {name: _hash(text.encode()) for name, text in texts.items()})
    run("git", "add", "--all")
    # `dvc exp run` needs a commit, also where git has not been told who the user is.
    known = run("git", "var", "GIT_COMMITTER_IDENT", check=False)
    author = () if known else ("-c", "user.name=Farfield", "-c", "user.email=farfield@localhost")
    run("git", *author, "commit", "--quiet", "--message", "Start a Farfield project")


def upgrade_project(folder: Path) -> list[str]:
    """Replace the files that are still as Farfield wrote them. Return what the user should know."""
    if not all((folder / name).is_file() for name in ("dvc.yaml", "params.yaml")):
        raise FarfieldError(f"{folder} is no Farfield project: it needs dvc.yaml and params.yaml")
    if folder.resolve() == _template_folder().resolve() or (folder / "farfield/cli.py").exists():
        raise FarfieldError(f"{folder} is a checkout of Farfield itself: update it with git")
    record = folder / _RECORD
    stored = read_json(
        record if record.exists() else Path(__file__).with_name("first_release.json")
    )
    if stored["version"] > _RECORD_VERSION:
        raise FarfieldError(f"a later Farfield wrote {record}: upgrade Farfield")
    written, notes = stored["files"], []

    def on_disk(name: str) -> str | None:
        return _hash((folder / name).read_bytes()) if (folder / name).is_file() else None

    for name, text in _template().items():
        new, now = _hash(text.encode()), on_disk(name)
        if name == "params.yaml" or (now and written.get(name) == new):
            continue
        if now in (None, written.get(name), new):
            write_text(folder / name, text)
            written[name] = new
            notes.append(f"Updated {name}.")
            continue
        offered = f"{name}.new"
        if on_disk(offered) in (None, written.get(offered)):
            write_text(folder / offered, text)
        if written.get(offered) == new and (
            name != "dvc.yaml" or "-P -m" in read_text(folder / name)
        ):
            continue  # The user has had this version to merge.
        written[offered] = new
        notes.append(
            f"Kept {name}, which you changed. Merge {name}.new into it, and upgrade again."
        )
    if "python -P -m" in read_text(folder / "dvc.yaml"):
        copied = [name for name in written if name.startswith("pipeline/")]
        notes += (
            _remove_copied_code(folder, [name for name in copied if on_disk(name) == written[name]])
            if copied
            else []
        )
        written = {name: value for name, value in written.items() if name not in copied}
    _write_record(folder, written)
    return notes or ["The project is up to date."]


def _remove_copied_code(folder: Path, unchanged: list[str]) -> list[str]:
    """The first release copied the whole library into each project."""
    code = folder / "pipeline"
    if code.is_symlink():
        return []
    for path in [*(folder / name for name in unchanged), *code.rglob("__pycache__")]:
        remove(path)
    for path in sorted([code, *code.rglob("*")], reverse=True):
        with suppress(OSError):
            path.rmdir()
    left = sorted(file.relative_to(folder) for file in code.rglob("*") if file.is_file())
    return ["Removed the project's copy of the library: the installed one runs now."] + [
        f"Kept {file}, which you changed or added. It no longer runs: a method of your own goes "
        "in methods/."
        for file in left
    ]
