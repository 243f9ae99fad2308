"""One image, clip or row of features, known by its content."""

from dataclasses import dataclass
from pathlib import Path

from farfield.datasets.decoding import Picture


def content_id(sha256: str) -> str:
    """The start of a content hash, which is enough to tell a user's samples apart."""
    return sha256[:16]


@dataclass(frozen=True)
class Sample:
    """Everything that is kept about a sample is kept under its hash. Its path is only a name."""

    sha256: str  # of its content; empty for a file that can't be read
    content: Picture
    path: str = ""  # as tables show it; empty for a sample in memory
    group: str = ""  # such as the part that several photographs show

    @property
    def file(self) -> Path | None:
        return self.content if isinstance(self.content, Path) else None
