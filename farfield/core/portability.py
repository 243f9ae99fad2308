"""What Windows does otherwise: the names that it allows, and how its shells read a command."""

import glob
import re
import shlex
import sys
from pathlib import PurePath

SYSTEM = sys.platform
DEVICE_NAME = re.compile(
    r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[\d¹²³]) *(?=\.|$)", re.IGNORECASE
)
_FORBIDDEN = '<>:"|?*' + "".join(map(chr, range(1, 32)))
# As in Cygwin and WSL, a private character of Unicode stands in for each forbidden one.
_STAND_INS = {ord(letter): chr(0xF000 + ord(letter)) for letter in _FORBIDDEN}
FILLER = "\uf000"  # makes a name another one on the disk, and stands for nothing
_ORIGINALS = {ord(new): chr(old) for old, new in _STAND_INS.items()} | {ord(FILLER): ""}


def on_windows() -> bool:
    return SYSTEM == "win32"


def disk_name(name: str) -> str:
    """A name that this system allows, and from which `original_name` gets this one back."""
    if not on_windows():
        return name
    start = FILLER if DEVICE_NAME.match(name) else ""
    end = FILLER if name.endswith((".", " ")) else ""  # Windows would drop these.
    return start + name.translate(_STAND_INS) + end


def original_name(name: str) -> str:
    return name.translate(_ORIGINALS)


def as_argument(path: PurePath) -> str:
    """The path as a user must type it in a command."""
    if not on_windows():
        return shlex.quote(str(path))
    text = path.as_posix()  # Git Bash would take a backslash for an escape.
    if re.fullmatch(r"[\w./:-]+", text):
        return text
    if re.search("[$`“”„]", text):  # PowerShell acts on these even within double quotes.
        return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", text) + "'"
    return f'"{text}"'  # cmd.exe knows no other quotes.


def with_wildcards_expanded(names: list[str]) -> list[str]:
    """Windows' shells leave `*.jpg` to the program. A pattern that matches nothing stays."""

    def matches(name: str) -> list[str]:
        is_pattern = on_windows() and re.search(r"[*?]", name)
        return sorted(glob.glob(name.replace("[", "[[]"))) if is_pattern else []

    return [found for name in names for found in matches(name) or [name]]
