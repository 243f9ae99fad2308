"""The user's own files that the stages read, and a digest that changes when they do."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import yaml

from farfield.core.digests import file_digests
from farfield.core.errors import FarfieldError
from farfield.core.files import fingerprint, read_text
from farfield.datasets.archives import is_archive
from farfield.datasets.exports import yolo_files
from farfield.datasets.feature_files import feature_folders
from farfield.datasets.inputs import Inputs, open_inputs
from farfield.datasets.kinds import kind_of
from farfield.datasets.sources import is_named, open_source
from farfield.datasets.tagged_inputs import open_tagged
from pipeline import paths
from pipeline.params import OFF, Params

BUILT_IN = [f"digits/{domain}" for domain in ("mnist", "blended", "uci", "fonts")]


def located(name: str) -> tuple[str, list[Path]]:
    """Return (full path, [path]) for a model on disk, and (name, []) for any other."""
    path = paths.users_path(name)
    is_path = os.path.isfile(path) or os.path.isfile(path / "config.json")
    return (str(path), [path]) if is_path else (name, [])


def normal_folder(params: Params) -> Path | None:
    """Where the images of `deploy.normal` are, unless it names a class."""
    name = params.deploy.normal
    return paths.users_path(name) if name and os.path.exists(paths.users_path(name)) else None


def digest_of_data(params: Params, kind: str) -> str:
    """For `images`, `videos` or `features`. Only files that have changed are read."""
    name = getattr(params, kind)
    if name == OFF or is_named(name, kind):
        return name
    path = paths.users_path(name)
    _refuse_project(kind, name)
    if is_archive(path):
        return digest_of_paths(kind, [path])
    if kind == "features":
        return digest_of_paths(kind, feature_folders(path))
    try:
        with _unlogged():
            source = open_source(name, kind, paths.project(), paths.cache("sources"))
    except FarfieldError as error:
        _refuse_outputs(kind, [path])
        return str(error)
    names = [entry[0] for entry in sorted(set(source.entries))]
    folders = {name.rpartition("/")[0] for name in names}
    _refuse_outputs(kind, [path, *(source.root / folder for folder in folders)])
    digests = file_digests(source.root, names, paths.digests(kind))
    return fingerprint(sorted(source.entries), digests)


def digest_of_domain(key: str, name: str | None) -> str:
    """Hash the names and contents of the files in a source or the target of `deploy`."""
    if not name or name == OFF or name in BUILT_IN:
        return str(name)
    path = paths.users_path(name)
    own = digest_of_paths(key, [path] if path.is_file() else [])
    if is_archive(path) or path.suffix.lower() == ".npy":
        return own
    _refuse_project(key, name)
    try:
        with _unlogged():
            inputs = _opened(path)
    except FarfieldError as error:
        return f"{own} {error}"
    if boxes := yolo_files(path):
        own += digest_of_paths(key, boxes)
    files = list(map(str, inputs.items))
    _refuse_outputs(key, [Path(folder) for folder in set(map(os.path.dirname, files))])
    digests = file_digests(Path(), files, paths.digests(f"{key} files"))
    return fingerprint(own, [file.removeprefix(str(inputs.root)) for file in files], digests)


def _opened(path: Path) -> Inputs:
    try:
        return open_inputs(path, kind_of(path))
    except FarfieldError:  # With `deploy.tags`, a table may give a file several classes.
        return open_tagged(path, kind_of(path), (), Path())


@contextmanager
def _unlogged() -> Iterator[None]:
    """The stage that reads the data reports its faults and warnings, when its turn comes."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


def _refuse_project(key: str, name: str) -> None:
    if paths.project().resolve().is_relative_to(paths.users_path(name).resolve()):
        raise FarfieldError(f"{key}: {name} holds this project too: name the data's own folder")


def digest_of_paths(key: str, inputs: Sequence[Path]) -> str:
    """Hash the files that the param `key` names. A folder stands for the files in it."""
    found = (sorted(path.glob("[!.]*")) if path.is_dir() else [path] for path in inputs)
    files = [file for group in found for file in group if not file.is_dir()]
    _refuse_outputs(key, files)
    digests = file_digests(Path(), list(map(str, files)), paths.digests(key))
    return fingerprint([file.name for file in files], digests)


def stage_outputs() -> list[Path]:
    """List dvc.yaml's outputs, which DVC may delete. A templated path stands as its folder."""
    if not Path("dvc.yaml").exists():
        return []
    stages = yaml.safe_load(read_text(Path("dvc.yaml")))["stages"].values()
    listed = [out for stage in stages for out in stage.get("do", stage).get("outs", [])]
    names = [out if isinstance(out, str) else next(iter(out)) for out in listed]
    return [Path(name.partition("/${")[0]) for name in names]


def _refuse_outputs(key: str, places: Sequence[Path]) -> None:
    outputs = {(paths.project() / out).resolve() for out in stage_outputs()}
    for place in (place.resolve() for place in places):
        if inside := outputs.intersection([place, *place.parents]):
            raise FarfieldError(
                f"{key}: {inside.pop()} is a stage's output, which DVC deletes: keep your files "
                "elsewhere"
            )
