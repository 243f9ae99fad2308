"""Feature vectors kept by a hash of the model and the sample, for all of a user's runs."""

import logging
import os
import sqlite3
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import diskcache
import numpy as np

log = logging.getLogger(__name__)
MOST_BYTES = 4 * 2**30  # beyond it, the vectors that were used longest ago go
_NO_DAMAGE = sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR


class _RawBytes(diskcache.Disk):
    def fetch(self, mode: int, filename: str, value: object, read: bool) -> bytes:
        """Never unpickle, whatever a row says of itself."""
        return value if isinstance(value, bytes) else b""


class FeatureCache:
    """A cache that is damaged is started anew, and one that can't be written only costs time."""

    def __init__(self, folder: Path) -> None:
        self.file, self.warned = folder / "feature-vectors" / diskcache.core.DBNAME, False

    def read(self, keys: Sequence[str]) -> dict[str, np.ndarray]:
        found: dict[str, bytes] = {}
        self._use(lambda store: found.update((key, store.get(key, b"")) for key in keys))
        sound = (key for key, data in found.items() if data == _sealed(key, data[4:]))
        return {key: np.frombuffer(found[key], np.float32, offset=4) for key in sound}

    def write(self, vectors: Mapping[str, np.ndarray]) -> None:
        packed = {key: _sealed(key, v.astype(np.float32).tobytes()) for key, v in vectors.items()}
        self._use(lambda store: [store.set(key, data) for key, data in packed.items()])

    def _use(self, work: Callable[[diskcache.Cache], object]) -> None:
        try:
            with (
                diskcache.Cache(
                    self.file.parent,
                    disk=_RawBytes,
                    size_limit=MOST_BYTES,
                    eviction_policy="least-recently-used",
                    disk_min_file_size=2**30,  # All values stay in the database.
                    sqlite_journal_mode="delete",  # Its default fails on network drives.
                    sqlite_mmap_size=0,
                    sqlite_synchronous=0,  # What a power cut damages is computed again.
                ) as store,
                store.transact(),
            ):
                work(store)
        except Exception as error:  # Damage shows as almost any error, even one of decoding.
            if self._is_damage(error):
                with suppress(OSError):
                    os.truncate(self.file, 0)  # Windows would not delete it: it may be open.
            elif not self.warned:
                log.warning("features are not kept in %s: %s", self.file, error)
                self.warned = True

    def _is_damage(self, error: Exception) -> bool:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        writable = os.access(self.file, os.W_OK) and os.access(self.file.parent, os.W_OK)
        passing = isinstance(error, OSError | diskcache.Timeout) or code in _NO_DAMAGE
        return writable and not passing


def _sealed(key: str, data: bytes) -> bytes:
    """The checksum covers the key too, since a damaged index can lead to another sample's row."""
    return zlib.crc32(data, zlib.crc32(key.encode())).to_bytes(4) + data


def trim_folder(folder: Path, in_use: Sequence[Path]) -> None:
    """Hold a cache of one file a sample to the same limit. The files in use stay in any case."""
    with suppress(OSError):  # Another run may be trimming it too.
        for file in in_use:
            file.touch()
        states = {file: file.stat() for file in folder.glob("[!.]*.safetensors")}
        size = sum(state.st_size for state in states.values())
        for file in sorted(states.keys() - set(in_use), key=lambda file: states[file].st_mtime):
            if size <= MOST_BYTES:
                return
            file.unlink()
            size -= states[file].st_size
