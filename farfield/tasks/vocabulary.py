"""The class names that are in use, against which each newly typed name is checked."""

import logging
from collections.abc import Iterable

from farfield.core.errors import FarfieldError, some_of
from farfield.datasets.class_names import KnownClasses, nearest_slip

log = logging.getLogger(__name__)


class Vocabulary:
    """The first spelling of a name is the one that stays."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.names: list[str] = []
        self.known = KnownClasses(())
        self.declare(names)

    def declare(self, names: Iterable[str]) -> None:
        """Add names that are meant as they are written, even if they resemble a known one."""
        for name in dict.fromkeys(names):
            if name and self.known.find(name) is None:
                self.names.append(name)
                self.known = KnownClasses(self.names)

    def spell(self, name: str, origin: str) -> str:
        """The known spelling of a name. An unknown one is added, unless it looks like a slip."""
        if (found := self.known.find(name)) is not None:
            return found
        self._refuse_slip(name, origin)
        log.warning("%r is a new class", name)
        self.declare([name])
        return name

    def add_list(self, names: Iterable[str], origin: str) -> None:
        """Add a table's own list of classes. They may resemble each other, but no known one."""
        new = [name for name in names if self.known.find(name) is None]
        for name in new:
            self._refuse_slip(name, origin)
        if new and self.names:
            log.warning("these classes are new: %s", some_of(new))
        self.declare(new)

    def _refuse_slip(self, name: str, origin: str) -> None:
        if near := nearest_slip(name, self.names):
            raise FarfieldError(
                f"{origin}: there is no class {name!r}; the nearest is {near!r}. "
                "If it is a class of its own, name it with --new-class"
            )
