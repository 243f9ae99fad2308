"""Bringing stored files to their current formats, so that no other code knows the earlier ones.

Each step for a model takes the arrays and the description of one format, and gives the next's.
"""

from collections.abc import Callable
from typing import Any

from farfield.core.storage import Arrays

Stored = tuple[Arrays, dict[str, Any]]


def _from_format_1(arrays: Arrays, stored: dict[str, Any]) -> Stored:
    """Format 1 was scored in float32 on every processor, and its models keep those scores."""
    return arrays, stored | {"exact": True}


def _from_format_2(arrays: Arrays, stored: dict[str, Any]) -> Stored:
    """Format 3 made every model a featurizer under a head, except the kernel methods' on clips."""
    if stored["kind"] == "clip_model":
        return arrays, stored
    if stored["kind"] == "image_model":  # The backbone and the head were one network.
        arrays = {k if k.startswith("encoder.") else f"head.{k}": v for k, v in arrays.items()}
        head = {"architecture": None, "cosine": stored["cosine"]}
        stored = stored | {"head": head, "temperature": None}
    if "support" in arrays:  # A kernel head's points lay outside it.
        arrays = {"head.points" if k == "support" else k: v for k, v in arrays.items()}
        stored = stored | {"head": {"unit": stored["unit"]}}
    added = {"exact": False, "layers": False, "second": {"architecture": None}, "columns": None}
    return arrays, added | stored | {"kind": "feature_model"}


def _from_format_3(arrays: Arrays, stored: dict[str, Any]) -> Stored:
    """Before format 4 each deep image was scaled by itself, and the heads were fitted on that."""
    return arrays, stored | {"preprocessor": {"legacy": True}}


def _from_format_4(arrays: Arrays, stored: dict[str, Any]) -> Stored:
    """Before format 5 a CNN's patches overlapped, and the banks hold such patches."""
    return arrays, stored | {"overlap": 1}


_STEPS: dict[int, Callable[[Arrays, dict[str, Any]], Stored]] = {
    1: _from_format_1,
    2: _from_format_2,
    3: _from_format_3,
    4: _from_format_4,
}
MODEL_KINDS = ("feature_model", "clip_model", "image_model", "clip_feature_model")


def migrate(arrays: Arrays, stored: dict[str, Any], version: int) -> Stored:
    """The arrays and description of a model of format `version`, in the current format."""
    for start, step in _STEPS.items():
        if version <= start:
            arrays, stored = step(arrays, stored)
    return arrays, stored


def history_record(stored: dict[str, Any]) -> dict[str, Any]:
    """The fields of one line of label_history.jsonl."""
    fields = {key: value for key, value in stored.items() if key not in ("version", "time")}
    if stored["version"] == 1:
        # It knew a sample by its content and path, and withdrew a label to move or forget it.
        fields["sample"] = f"{fields['sha256']} {fields['path'] or fields['row']}"
        fields["kind"] = "label" if fields["name"] else "forgotten"
    if stored["version"] < 3 and "old" not in fields:
        fields["asked"] = ""  # Every label was of one class.
    return fields


def round_record(stored: dict[str, Any]) -> dict[str, Any]:
    """The fields of round.json."""
    fields = {key: value for key, value in stored.items() if key != "version"}
    if stored["version"] == 1:
        del fields["last_table"]
        call, added = fields.pop("call"), fields.pop("added")
        fields["can_reopen"], fields["settings"] = call is not None, call or {}
        fields["settings"]["new_classes"] = added
        own = fields["settings"].pop("settings", None) or {}
        # It stored every default too, and `auto` has other settings now.
        own.pop("auto", None)
        fields["settings"]["method_settings"] = own or None
    return fields
