"""Content hashes of many files, remembered so that an unchanged file is not read again."""

import json
import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from farfield.core.files import file_digest, write_text

# A file this fresh could change again within one tick of the file system's clock.
_SETTLED_NS = 2 * 10**9


def file_digests(root: Path, names: Sequence[str], memo: Path | None = None) -> list[str]:
    """Each file's SHA-256, or "" if it can't be read. `memo` is a file to remember them in."""
    known, now = _read_memo(memo), time.time_ns()
    states = [_state(root, name, now) for name in names]
    digests = [known.get(state, "") for state in states]
    unknown = [place for place, digest in enumerate(digests) if not digest]

    def read(places: list[int]) -> None:
        for place in places:
            digests[place] = _digest_if_readable(root / names[place])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(read, (unknown[start::4] for start in range(4))))
    settled = {state: digest for state, digest in zip(states, digests, strict=True) if state}
    if memo and settled != known:
        write_text(memo, json.dumps(settled))
    return digests


def _read_memo(memo: Path | None) -> dict[str, str]:
    try:
        return dict(json.loads(memo.read_bytes())) if memo else {}
    except (OSError, ValueError, TypeError):
        return {}


def _state(root: Path, name: str, now: int) -> str:
    """A key that any write changes, or "" for a missing file or one that was just written."""
    try:
        found = os.stat(os.path.join(root, name))
    except OSError:
        return ""
    # On Windows, st_ctime is when the file was made, and some drives give all files one st_ino.
    if min(now - found.st_ctime_ns, abs(now - found.st_mtime_ns)) < _SETTLED_NS:
        return ""
    return f"{name} {found.st_ino} {found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"


def _digest_if_readable(path: Path) -> str:
    try:
        return file_digest(path) if path.is_file() else ""
    except OSError:
        return ""  # The decoder reports it, with all the other unreadable files.
