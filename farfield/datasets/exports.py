"""The exports of labeling programs, as tables: Label Studio's and COCO's JSON, and YOLO's folder.

Of a box, only its class is used.
"""

import os
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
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
_BOX = re.compile(rb"\d+(\s+[-\d.e]+){4}")
_LISTS = {"classes.txt", "train.txt", "val.txt", "valid.txt", "test.txt"}
_PACKED_YOLO = re.compile(r"(.*/)?(data\.yaml|obj\.names|notes\.json)")
# What Label Studio's JSON-MIN has beside the task's data and the answers.
_TASK_DETAILS = {"id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time"}
_TASK_DETAILS |= {"was_cancelled", "agreement"}


def is_export(path: Path) -> bool:
    return bool(_box_folders(path)) if path.is_dir() else path.suffix.lower() in (".json", *_YAML)


def export_inside(folder: Path) -> Path | None:
    """A folder's file of annotations, as Roboflow and Label Studio name it."""
    patterns = (
        "_annotations*",
        "_classes.csv",
        "result.json",
        "*/_annotations*",
        "annotations/*.json",
    )
    return next((file for each in patterns for file in sorted(folder.glob(each))), None)


def refuse_packed_export(given: object, base: Path) -> None:
    """Only an archive's images are unpacked, so its folder `images` would be taken for a class."""
    if not isinstance(given, str | os.PathLike) or not str(given).lower().endswith(".zip"):
        return
    with (
        suppress(OSError, zipfile.BadZipFile),
        zipfile.ZipFile(base / Path(given).expanduser()) as packed,
    ):
        names = packed.namelist()
        has_boxes = any(re.search(r"(labels|obj_\w+)/.*\.txt$", name) for name in names)
        if has_boxes and any(map(_PACKED_YOLO.fullmatch, names)):
            raise FarfieldError(f"{given} is a YOLO export: unpack it, and give its folder")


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
    # Roboflow lists the parent of all categories as one more, and labelme the background.
    parents = {c.get("supercategory") for c in categories if c.get("supercategory") != c["name"]}
    unused = (parents | {"_background_", "__background__"}).difference(*found.values())
    samples = [
        (image["file_name"], found[image["id"]] if boxes else None) for image in export["images"]
    ]
    return _table(path, samples, [name for name in names.values() if name not in unused])


def _label_studio(path: Path, export: Any) -> Table:
    """With one choice for each sample, it is a table of classes."""
    tasks = [export] if isinstance(export, dict) else export
    is_full = all(isinstance(task.get("data"), dict) for task in tasks)
    tasks = tasks if is_full else _latest_records(tasks)
    answers = list(map(_latest_answer, tasks)) if is_full else _minimal_answers(tasks)
    files = [_media_in(task["data"] if is_full else task) for task in tasks]
    samples = [(f, None if a is None else tags_in(a)) for f, a in zip(files, answers, strict=True)]
    table = _table(path, samples, [])
    has_regions = any(key.endswith("labels") for each in answers for v in each or () for key in v)
    if has_regions or any(len(tags or ()) > 1 for _, tags in samples):
        return table
    return Table(table.where, ["path", "class"], ["path", "class"], table.rows)


def _latest_answer(task: dict[str, Any]) -> list[dict[str, Any]] | None:
    """A skipped task has a cancelled annotation, and a model's predictions are no labels."""
    made = task.get("annotations") or task.get("completions") or []
    made = sorted((each for each in made if not _is_skipped(each)), key=_standing)
    return [each.get("value", {}) for each in made[-1]["result"]] if made else None


def _is_skipped(annotation: dict[str, Any]) -> bool:
    return bool(annotation.get("was_cancelled") or annotation.get("skipped"))


def _standing(annotation: dict[str, Any]) -> tuple[bool, bool, str]:
    time = str(annotation.get("updated_at") or "")
    return not _is_skipped(annotation), bool(annotation.get("ground_truth")), time


def _latest_records(records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """JSON-MIN has a record for each annotation of a task."""
    latest: dict[object, dict[str, Any]] = {}
    for place, record in enumerate(records):
        task = _media_in(record) if record.get("annotation_id") else place
        if task not in latest or _standing(record) >= _standing(latest[task]):
            latest[task] = record
    return list(latest.values())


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
        is_done = found or task.get("annotation_id") or any(task.get(k) == [] for k in controls)
        answers.append(found if is_done and not _is_skipped(task) else None)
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


def _box_folders(root: Path) -> dict[Path, Path]:
    """The folder of YOLO's text files for each folder of images, which an export may leave out."""
    is_named = any(file.parent == root for file in _naming_files(root))
    found = {
        labels.with_name("images"): labels
        for labels in sorted([*root.glob("labels"), *root.glob("*/labels")])
        if (labels.with_name("images").is_dir() and any(labels.rglob("*.txt")))
        or (is_named and _has_boxes(labels.rglob("*.txt")))
    }
    if found or not is_named:
        return found
    # Darknet, labelImg and CVAT keep each text file beside its image.
    beside = root, *sorted(root.glob("obj*/"))
    return {folder: folder for folder in beside if _has_boxes(folder.glob("*.txt"))}


def _has_boxes(files: Iterable[Path]) -> bool:
    for file in filter(Path.is_file, files):
        with file.open("rb") as stream:
            if _BOX.match(stream.readline(200)):
                return True
    return False


def _yolo_root(path: Path) -> Path:
    """A YAML file may lie apart from the data, and name their folder under `path`."""
    if path.suffix.lower() not in _YAML or path.is_dir():
        return path
    with suppress(OSError, ValueError, LookupError, TypeError, yaml.YAMLError):
        if not _box_folders(path.parent):
            return path.parent / yaml.load(read_text(path), yaml.BaseLoader)["path"]
    return path.parent


def _yolo(path: Path) -> Table:
    if not (folders := _box_folders(_yolo_root(path))):
        raise ValueError("there are no folders images/ and labels/ beside it")
    names, here = yolo_names(path), path if path.is_dir() else path.parent
    files = [
        (os.path.relpath(images / file, here), labels / file.with_suffix(".txt"))
        for images, labels in folders.items()
        for file in sorted(map(Path, walk(images) if images.is_dir() else ()))
        if file.suffix.lower() in SUFFIXES["images"]
    ]
    if not files:  # Without the images, a text file's name stands for its image.
        boxes = _box_files(folders)
        stems = Counter(file.stem for file in boxes)
        files = [(f.stem if stems[f.stem] == 1 else f"{f.parent.name}/{f.stem}", f) for f in boxes]
    samples = [
        (Path(name).as_posix(), _yolo_tags(file, names) if file.is_file() else None)
        for name, file in files
    ]
    return _table(path, samples, list(names.values()))


def _box_files(folders: dict[Path, Path]) -> list[Path]:
    files = (file for labels in folders.values() for file in sorted(labels.rglob("*.txt")))
    return [file for file in files if file.name not in _LISTS]


def yolo_files(path: Path) -> list[Path]:
    """The text files that a YOLO export's tags come from. For any other path there are none."""
    boxes = _box_files(_box_folders(root)) if (root := _yolo_root(path)).is_dir() else []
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
