"""The exports of labeling programs, as tables: Label Studio's and COCO's JSON, and YOLO's folder.

Of a box, only its class is used.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

import yaml

from farfield.core.errors import FarfieldError
from farfield.core.files import read_json, read_text
from farfield.datasets.folders import walk
from farfield.datasets.listings import Table, read_samples_table
from farfield.datasets.manifest import SUFFIXES
from farfield.datasets.tag_cells import tags_in, tags_text

_MEDIA = SUFFIXES["images"] | SUFFIXES["videos"]
_YAML = ".yaml", ".yml"
# What Label Studio's JSON-MIN has beside the task's data and the answers.
_TASK_DETAILS = {"id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time"}


def is_export(path: Path) -> bool:
    return bool(_image_folders(path)) if path.is_dir() else path.suffix.lower() in (".json", *_YAML)


def open_table(path: Path) -> Table:
    """An export, or a table that has the column `path` or `row`."""
    if not is_export(path):
        return read_samples_table(path)
    try:
        if path.is_dir() or path.suffix.lower() in _YAML:
            return _yolo(path)
        export = read_json(path)
        is_coco = isinstance(export, dict) and "images" in export
        return _coco(path, export) if is_coco else _label_studio(path, export)
    except FarfieldError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, yaml.YAMLError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise FarfieldError(
            f"{path} can't be read as an export of Label Studio, COCO or YOLO: {cause}"
        ) from error


def _table(path: Path, samples: list[tuple[str, list[str] | None]], tags: list[str]) -> Table:
    rows = [(0, [file, "" if found is None else tags_text(found)]) for file, found in samples]
    return Table(str(path), ["path", "tags"], ["path", "tags"], rows, tags)


def _coco(path: Path, export: dict[str, Any]) -> Table:
    categories, boxes = export["categories"], export.get("annotations")
    names = {each["id"]: str(each["name"]) for each in categories}
    found: dict[Any, list[str]] = {image["id"]: [] for image in export["images"]}
    for box in boxes or ():
        if box["category_id"] not in names or box["image_id"] not in found:
            raise FarfieldError(
                f"{path}: annotation {box.get('id')} names an unlisted image or category"
            )
        found[box["image_id"]].append(names[box["category_id"]])
    # Roboflow lists the parent of all categories as one more.
    parents = {c.get("supercategory") for c in categories if c.get("supercategory") != c["name"]}
    unused = parents.difference(*found.values())
    samples = [
        (image["file_name"], found[image["id"]] if boxes else None) for image in export["images"]
    ]
    return _table(path, samples, [name for name in names.values() if name not in unused])


def _label_studio(path: Path, export: Any) -> Table:
    """With one choice for each sample, it is a table of classes."""
    tasks = [export] if isinstance(export, dict) else export
    is_full = all(isinstance(task.get("data"), dict) for task in tasks)
    answers = list(map(_latest_answer, tasks)) if is_full else _minimal_answers(tasks)
    files = [_media_in(task["data"] if is_full else task) for task in tasks]
    samples = [(f, None if a is None else tags_in(a)) for f, a in zip(files, answers, strict=True)]
    table = _table(path, samples, [])
    has_regions = any(key.endswith("labels") for each in answers for v in each or () for key in v)
    if has_regions or any(tags is not None and len(tags) != 1 for _, tags in samples):
        return table
    return Table(table.where, ["path", "class"], ["path", "class"], table.rows)


def _latest_answer(task: dict[str, Any]) -> list[dict[str, Any]] | None:
    """A skipped task has a cancelled annotation, and a model's predictions are no labels."""
    made = task.get("annotations") or task.get("completions") or []
    made = sorted(
        (each for each in made if not each.get("was_cancelled")),
        key=lambda each: (bool(each.get("ground_truth")), each.get("updated_at") or ""),
    )
    return [each.get("value", {}) for each in made[-1]["result"]] if made else None


def _minimal_answers(tasks: list[dict[str, Any]]) -> list[list[dict[str, Any]] | None]:
    """JSON-MIN mixes the task's data with the answers, and gives a lone choice as plain text."""
    controls = {
        key
        for task in tasks
        for key, value in task.items()
        if re.fullmatch(r"(choice|label|tag)s?|class|category", key)
        or any(isinstance(each, dict) and tags_in(each) for each in _as_list(value))
    }
    if not controls:  # Then it is the one field that is not the file.
        controls = {key for task in tasks for key, value in task.items() if not _is_media(value)}
        if len(controls := controls - _TASK_DETAILS) > 1:
            raise ValueError(f"any of {', '.join(sorted(controls))} may hold the tags: export JSON")
    answers: list[list[dict[str, Any]] | None] = []
    for task in tasks:
        values = [each for key in controls & task.keys() for each in _as_list(task[key]) if each]
        found = [each if isinstance(each, dict) else {"choices": each} for each in values]
        answers.append(found if found or task.get("annotation_id") else None)
    return answers


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _is_media(value: Any) -> bool:
    spellings = path_spellings(value) if isinstance(value, str) else ()
    return any(PurePosixPath(each).suffix.lower() in _MEDIA for each in spellings)


def _media_in(data: dict[str, Any]) -> str:
    if file := next(filter(_is_media, [data.get("image"), data.get("video"), *data.values()]), ""):
        return file
    raise ValueError("a task names no image or clip")


def _image_folders(root: Path) -> list[Path]:
    """Those folders `images`, in `root` or one level down, that have text files in `labels`."""
    return [
        labels.with_name("images")
        for labels in sorted([*root.glob("labels"), *root.glob("*/labels")])
        if labels.with_name("images").is_dir() and any(labels.rglob("*.txt"))
    ]


def _yolo(path: Path) -> Table:
    root = path if path.is_dir() else path.parent
    if not (folders := _image_folders(root)):
        raise ValueError("there are no folders images/ and labels/ beside it")
    names = yolo_names(path)
    samples: list[tuple[str, list[str] | None]] = []
    for folder in folders:
        for file in sorted(map(Path, walk(folder))):
            if file.suffix.lower() in SUFFIXES["images"]:
                boxes = folder.with_name("labels") / file.with_suffix(".txt")
                tags = _yolo_tags(boxes, names) if boxes.is_file() else None
                samples.append(((folder / file).relative_to(root).as_posix(), tags))
    return _table(path, samples, list(names.values()))


def yolo_files(path: Path) -> list[Path]:
    """The text files that a YOLO export's tags come from. For any other path there are none."""
    folders = _image_folders(path.parent if path.suffix.lower() in _YAML else path)
    boxes = [file for each in folders for file in sorted(each.with_name("labels").rglob("*.txt"))]
    return boxes and [*_naming_files(path), *boxes]


def _naming_files(path: Path) -> list[Path]:
    files = [path]
    if path.is_dir():
        files = [path / "data.yaml", *sorted(path.glob("*.y*ml")), *sorted(path.glob("*.names"))]
        files += [path / "classes.txt", path / "labels" / "classes.txt"]
        files += [path.absolute().parent / "data.yaml"]  # if the folder is one split of a set
    return list(filter(Path.is_file, dict.fromkeys(files)))


def yolo_names(path: Path) -> dict[int, str]:
    """Each class's name by its number. It is empty if no file names them."""
    for file in _naming_files(path):
        if file.suffix.lower() not in _YAML:
            return dict(enumerate(filter(None, map(str.strip, read_text(file).splitlines()))))
        # This loader keeps a name such as `no` or `007` as text.
        settings = yaml.load(read_text(file), yaml.BaseLoader)
        if isinstance(settings, dict) and (names := settings.get("names")):
            numbered = names.items() if isinstance(names, dict) else enumerate(names)
            return {int(number): name for number, name in numbered}
    return {}


def _yolo_tags(file: Path, names: dict[int, str]) -> list[str]:
    tags = []
    for line, text in enumerate(read_text(file).splitlines(), 1):
        if not text.strip():
            continue
        first = text.split()[0]
        number = int(float(first)) if re.fullmatch(r"\d+(\.0*)?", first) else -1
        if number < 0 or (names and number not in names):
            raise FarfieldError(f"{file}, line {line}: {first!r} is not the number of a class")
        tags.append(names.get(number, str(number)))
    return tags


def exported_files(export: Path, names: list[str]) -> list[Path]:
    """Where the files lie that an export names: beside it, or in the usual folders of images."""
    here = export if export.is_dir() else export.parent
    split = export.stem.rpartition("_")[2]  # annotations/instances_val2017.json
    folders = [
        start / inner
        for start in (here, Path(os.path.normpath(here / "..")))
        for inner in ("", f"images/{split}", split, "images", "data")
        if (start / inner).is_dir()
    ]

    def find(name: str) -> Path | None:
        spellings = [each.lstrip("/") for each in path_spellings(name)]
        spellings += [each.rpartition("/")[2] for each in spellings]
        places = (folder / each for each in (name, *spellings) for folder in folders)
        return next(filter(os.path.isfile, places), None)

    if names and not any(map(find, names[:: len(names) // 100 + 1])):
        raise FarfieldError(
            f"{export}: its files, such as {names[0]}, are not there. Put them beside it, or in a "
            "folder images/ beside it"
        )
    return [find(name) or here / name.lstrip("/") for name in names]


def path_spellings(path: str) -> Iterator[str]:
    """The path itself, and then what it was before a labeling program took the file in."""
    yield path
    if "?d=" in path:  # Label Studio's local files
        yield unquote(path.partition("?d=")[2])
    elif address := re.match(r"\w+://[^/]*([^?#]*)", path):
        yield unquote(address[1])
    elif "%" in path:
        yield unquote(path)
    name = unquote(path.rpartition("/")[2])
    if uploaded := re.fullmatch(r"[0-9a-f]{8}-(.+)", name):  # Label Studio's uploads
        yield uploaded[1]
        yield uploaded[1].replace("_", " ")
    if exported := re.fullmatch(r"(.+)_(\w+)\.rf\.\w+\.\w+", name):  # Roboflow's exports
        yield f"{exported[1]}.{exported[2]}"
