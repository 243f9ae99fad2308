"""Whether a result may be written into a folder."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from farfield.adaptation.finding import RowFinder
from farfield.adaptation.label_tables import ASKED, file_records
from farfield.adaptation.store import HISTORY, TABLE
from farfield.core.errors import FarfieldError
from farfield.core.files import file_digest
from farfield.core.storage import read_description
from farfield.datasets.class_names import KnownClasses
from farfield.datasets.inputs import Inputs

log = logging.getLogger(__name__)
MODEL, PREDICTIONS, PAGE = "model.safetensors", "predictions.csv", "index.html"
# How each of a result's text files begins.
_SIGNS = {
    PREDICTIONS: b"row,path,class,score,unfamiliar,",
    TABLE: b"row,path,class,purpose,sha256,",
    HISTORY: b'{"sha256": ',
    PAGE: b"<title>Farfield: the adapted model</title>",
}


def check_destination(folder: Path) -> None:
    """Refuse to replace files that `adapt` did not write."""
    if folder.exists() and not folder.is_dir():
        raise FarfieldError(f"{folder} is a file: name a folder for the result")
    taken = [name for name in (PREDICTIONS, ASKED, MODEL, PAGE) if (folder / name).exists()]
    if taken and not _is_result(folder):
        raise FarfieldError(
            f"{folder} holds a {taken[0]} that `adapt` did not write: name another folder"
        )


def _is_result(folder: Path) -> bool:
    with suppress(FarfieldError):
        return read_description(folder / MODEL).get("about", {}).get("line") == "deploy"
    for name, sign in _SIGNS.items():  # The model has been moved, or is damaged.
        with suppress(OSError), (folder / name).open("rb") as stream:
            if sign in stream.read(512):
                return True
    return False


def check_answers(folder: Path, target: Inputs, labeled: Mapping[int, str], passed: str) -> None:
    """Refuse to replace answers in to_label.csv that are not stored.

    `labeled` has the labeled rows' classes, and `passed` is the digest of the labels' file.
    """
    if not (file := folder / ASKED).exists() or not file.stat().st_size:
        return
    if file_digest(file) == passed:
        return
    answers = [record for record in file_records(file, ()) if record["class"]]
    finder = RowFinder(target, folder) if answers else None
    for answer in answers:
        assert finder is not None
        row = finder.find(answer.get("path", ""), answer.get("row", ""), str(file))
        if row is None or row not in labeled:
            raise FarfieldError(
                f"{file} holds labels that would be lost: pass it as --labels, or delete it"
            )
        if KnownClasses([labeled[row]]).find(answer["class"]) is None:
            log.warning(
                "%s says %r, but the sample's label is %r, which stands",
                *(answer["origin"], answer["class"], labeled[row]),
            )
