"""Feature vectors kept by a hash of the model and the sample, for all of a user's runs."""

import logging
import os
import sqlite3
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np

log = logging.getLogger(__name__)
MOST_BYTES = 4 * 2**30  # beyond it, the vectors that were used longest ago go
_NO_DAMAGE = sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR


class FeatureCache:
    """A cache that is damaged is started anew, and one that can't be written only costs time."""

    def __init__(self, folder: Path) -> None:
        self.file, self.warned = folder / "features.sqlite", False

    def read(self, keys: Sequence[str]) -> dict[str, np.ndarray]:
        found = {}
        with self._tolerant(), closing(self._connect()) as store, store:
            for key in keys:
                row = store.execute("SELECT vector, crc FROM kept WHERE key = ?", [key]).fetchone()
                if row and isinstance(row[0], bytes) and _checksum(key, row[0]) == row[1]:
                    found[key] = np.frombuffer(row[0], np.float32)
            uses = ((time.time(), key) for key in found)
            store.executemany("UPDATE kept SET used = ? WHERE key = ?", uses)
        return found

    def write(self, vectors: Mapping[str, np.ndarray]) -> None:
        packed = {key: vector.astype(np.float32).tobytes() for key, vector in vectors.items()}
        with self._tolerant(), closing(self._connect()) as store, store:
            rows = ((key, time.time(), _checksum(key, data), data) for key, data in packed.items())
            store.executemany("REPLACE INTO kept VALUES (?, ?, ?, ?)", rows)
            if _bytes_in_use(store) > MOST_BYTES:
                oldest = "SELECT key FROM kept ORDER BY used LIMIT (SELECT COUNT(*) / 4 FROM kept)"
                store.execute(f"DELETE FROM kept WHERE key IN ({oldest})")

    def _connect(self) -> sqlite3.Connection:
        self.file.parent.mkdir(parents=True, exist_ok=True)
        store = sqlite3.connect(self.file, timeout=60)
        store.execute("CREATE TABLE IF NOT EXISTS kept (key PRIMARY KEY, used, crc, vector)")
        return store

    @contextmanager
    def _tolerant(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Damage shows as almost any error, even one of decoding.
            if self._is_damage(error):
                with suppress(OSError):
                    self.file.unlink()
            elif not self.warned:
                log.warning("features are not kept in %s: %s", self.file, error)
                self.warned = True

    def _is_damage(self, error: Exception) -> bool:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        writable = os.access(self.file, os.W_OK) and os.access(self.file.parent, os.W_OK)
        return writable and not isinstance(error, OSError) and code not in _NO_DAMAGE


def _checksum(key: str, data: bytes) -> int:
    """It covers the key too, since a damaged index can lead to another sample's row."""
    return zlib.crc32(data, zlib.crc32(key.encode()))


def _bytes_in_use(store: sqlite3.Connection) -> int:
    pages, free, size = (
        store.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("page_count", "freelist_count", "page_size")
    )
    return (pages - free) * size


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
