"""Which source files a module uses, found by reading its imports without running it."""

import ast
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import farfield
from farfield.core.files import fingerprint

_INSTALLED = Path(farfield.__file__).parent.parent  # in a wheel's install, all of site-packages


def code_digest(file: Path) -> str:
    """A hash of this file, and of all that it imports from Farfield or from the project."""
    return fingerprint(sorted(map(fingerprint, used_files(file))))


def used_files(file: Path) -> set[Path]:
    found: set[Path] = set()
    waiting = [file]
    while waiting:
        if (file := waiting.pop()) not in found:
            found.add(file)
            names = imported_names(file.read_bytes())
            # Our own files import nothing of the project's, so their imports are looked up once.
            ours = file.is_relative_to(_INSTALLED / "farfield")
            waiting += (
                _our_files(tuple(names))
                if ours
                else [f for name in names for f in _files_of(name, file)]
            )
    return found


@cache
def _our_files(names: tuple[str, ...]) -> list[Path]:
    return [
        f for name in names if name.startswith("farfield.") for f in _files_of(name, _INSTALLED)
    ]


def _files_of(name: str, importer: Path) -> list[Path]:
    dots, parts = len(name) - len(name.lstrip(".")), name.lstrip(".").split(".")
    if not dots and parts[0] in ("farfield", "pipeline"):
        # Our own packages' __init__ files hold nothing that a result depends on.
        places = [_INSTALLED.joinpath(*parts).with_suffix(".py")]
    else:
        root = importer.absolute().parents[dots - 1] if dots else Path.cwd()
        folders = [root.joinpath(*parts[:end]) for end in range(1, len(parts) + 1)]
        places = [
            f for folder in folders for f in (folder.with_suffix(".py"), folder / "__init__.py")
        ]
    return [place for place in places if place.is_file()]


@cache
def imported_names(source: bytes, for_typing: bool = False) -> list[str]:
    """List the imported names. A public name such as `farfield.load` stands as its module.

    With `for_typing`, the imports under `if TYPE_CHECKING` count too.
    """
    names = []
    for node in (ast.walk if for_typing else _running_nodes)(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            start = "." * node.level + (f"{node.module}." if node.module else "")
            names += [start + alias.name for alias in node.names]
            names += [start[:-1]] if node.module else []
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "farfield":
            names.append(f"farfield.{node.attr}")
    homes = {f"farfield.{name}": f"farfield.{home}" for name, home in farfield._HOMES.items()}
    return [homes.get(name, name) for name in names]


def _running_nodes(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if not (isinstance(child, ast.If) and getattr(child.test, "id", "") == "TYPE_CHECKING"):
            yield child
            yield from _running_nodes(child)
