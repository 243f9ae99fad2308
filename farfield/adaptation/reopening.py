"""Opening a saved result again, on the files that it was made from."""

from dataclasses import replace
from pathlib import Path

from farfield.adaptation.folder import ResultFolder
from farfield.adaptation.learner import Learner
from farfield.adaptation.result import Adaptation
from farfield.adaptation.round_record import RoundRecord, known_share
from farfield.core.errors import FarfieldError


def reopened(folder: Path, device: str) -> Adaptation:
    """The result, fitted again on its stored settings and labels. Nothing is written."""
    record = openable_record(folder, "call `result.distill()` in Python")
    learner = own_learner(record, folder, device)
    return learner.fit(ResultFolder(folder).open_labels(learner.labeling, learner.domains).labels)


def openable_record(folder: Path, alternative: str) -> RoundRecord:
    """The folder's record, if it names its inputs. `alternative` is advice for when it can't."""
    if not folder.exists():
        raise FarfieldError(f"{folder} does not exist: name a folder that `farfield adapt` wrote")
    record = RoundRecord.read(folder)
    if not record.places:
        raise FarfieldError(
            f"{folder} does not say what it was made from: name a folder that `farfield adapt` "
            "wrote, and run that again if an earlier release made it"
        )
    if not record.can_reopen:
        raise FarfieldError(
            f"{folder} was made from data in memory, which can't be opened again: give `adapt` "
            f"files or folders, or {alternative}"
        )
    return record


def own_learner(record: RoundRecord, folder: Path, device: str | None = None) -> Learner:
    """The result may have moved, and another project may have folders of the same names."""
    found, fault = [], "the files that are there now are others"
    has_classes = ResultFolder(folder).answer_column() == "class"
    for config in record.configs(folder):
        config = replace(config, tags=False) if has_classes else config
        try:
            learner = Learner(replace(config, device=device or config.device))
        except FarfieldError as error:
            fault = str(error)
            continue
        if (share := known_share(folder, learner.domains.target)) == 1:
            return learner
        found += [(share, learner)] if share else []
    if not found:
        raise FarfieldError(
            f"the target that {folder} was made from can't be opened ({fault}). "
            "Run `farfield adapt` into it, with the places that the files have now"
        )
    return max(found, key=lambda each: each[0])[1]
