"""What a method is, and how one is found by its name.

A method is one file, `<name>.py`, in a `methods/` folder of the library or of the user's project.
"""

import sys
from collections.abc import Collection, Mapping
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar, Self

from pydantic import ValidationError

from farfield.core.errors import FarfieldError, check_choice, some_of
from farfield.core.files import fingerprint, read_text
from farfield.core.settings import AdaptationIdeas, InputView, Section, UdgIdeas

LIBRARY = Path(__file__).parent.parent
# The folder of each line's methods. Both few-shot lines draw on one registry.
LINES = {"udg": "udg/methods", "clda": "methods", "amkl": "methods"}
# In each line, the name `farfield` stands for our own method.
OURS = {"udg": "domain_bridging", "clda": "mean_teacher", "amkl": "transductive_ridge"}
KERNEL = "kernel_"  # before a name of the line `amkl`: that method, in the line `clda`
MATCHED = "_matched"  # after a method's name: that method under the conditions that ours has
_KERNEL_METHODS = ("svm_t", "svm_at", "fr", "asvm", "mkl", "dtsvm", "amkl", "amkl_cv")
# A project may have had a method of one of these names before Farfield did, and keeps it.
_YIELDING = {*OURS.values(), "amkl_cv", "kernel_amkl_cv"}


class Method:
    """What all methods declare. The first line of a subclass's docstring appears in the report."""

    name: str
    pretraining: ClassVar[bool] = False  # whether it belongs to the line `udg`
    Settings: ClassVar[type[Section]] = Section
    settings_at: ClassVar[str] = ""  # a section of params.yaml, besides `methods.<name>`
    preference: ClassVar[int] = 0  # the highest wins a tie under `export: auto`
    conditions: InputView | None = (
        None  # of a network: its input view and the like, apart from its loss
    )
    matched = False

    def __init__(self, **settings: Any) -> None:
        try:
            self.settings: Any = self.Settings(**settings)
        except ValidationError as error:
            first, fields = error.errors()[0], list(self.Settings.model_fields)
            key = ".".join([f"methods.{self.name}", *map(str, first["loc"])])
            unknown = f"no such key; allowed: {some_of(fields) or 'none'}"
            cause = unknown if first["type"] == "extra_forbidden" else first["msg"]
            raise FarfieldError(f"{key}: {cause}") from None

    @classmethod
    def from_params(cls, params: Mapping[str, Any]) -> Self:
        """The method with its settings from the content of params.yaml."""
        section = params
        for key in cls.settings_at.split("."):
            section = section.get(key) or {}
        # Such a section may hold other keys too.
        shared = {key: section[key] for key in cls.Settings.model_fields if key in section}
        own = params.get("methods") or {}
        as_ours = own.get("farfield") if cls.name in OURS.values() else None
        return cls(**shared | (as_ours or {}) | (own.get(cls.name) or {}))

    @property
    def summary(self) -> str:
        own = (type(self).__doc__ or "").strip().partition("\n")[0]
        return f"{own} Here under the conditions of farfield." if self.matched else own


def method_files(line: str, folder: Path | None = None) -> dict[str, Path]:
    """Each method's file by its name, without importing any. `folder` holds the user's own."""
    files = {file.stem: file for file in sorted((LIBRARY / LINES[line]).glob("[!_]*.py"))}
    if line == "clda":
        files |= {KERNEL + name: files[name] for name in _KERNEL_METHODS}
        files[f"{KERNEL}farfield"] = files[OURS["amkl"]]
    files["farfield"] = files[OURS[line]]
    for file in sorted(folder.glob("[!_.]*.py")) if folder else ():
        if file.stem in files and file.stem not in _YIELDING:
            raise FarfieldError(f"{file}: Farfield has a method of this name: rename yours")
        files[file.stem] = file
    return files


def find_method(
    line: str, name: str, params: Mapping[str, Any] | None = None, folder: Path | None = None
) -> Any:
    """The named method of a line, with its settings from `params`."""
    files = method_files(line, folder)
    check_choice("method", plain := plain_name(name, files), files)
    file = files[plain]
    found = [
        value
        for value in vars(_import_file(file)).values()
        if isinstance(value, type)
        and issubclass(value, Method)
        and vars(value).get("name") == file.stem
    ]
    if len(found) != 1:
        raise FarfieldError(f'{file} must define one method class with `name = "{file.stem}"`')
    if found[0].pretraining != (line == "udg"):
        raise FarfieldError(
            f"{name} is a method of another kind, and can't be among {line}.methods"
        )
    method = found[0].from_params(params or {})
    method.name, method.matched = name, plain != name
    _set_conditions(method, line, (params or {}).get(line) or {})
    return method


def plain_name(name: str, known: Collection[str]) -> str:
    """The name of the method's file."""
    return name if name in known else name.removesuffix(MATCHED)


def _set_conditions(method: Method, line: str, section: Mapping[str, Any]) -> None:
    """A network gets its line's `conditions`, unless its own settings hold them."""
    if method.conditions is None or isinstance(method.settings, InputView):
        if method.matched:
            raise FarfieldError(f"{method.name}: this method takes no other conditions")
        return
    kind = type(method.conditions)
    values = section.get("conditions") or {}
    if method.matched:
        ours = (UdgIdeas if line == "udg" else AdaptationIdeas)(**section.get("farfield") or {})
        values = ours.model_dump(include=set(kind.model_fields))
    method.conditions = kind(**values)


def _import_file(file: Path) -> ModuleType:
    if file.is_relative_to(LIBRARY):
        return import_module(".".join(file.relative_to(LIBRARY.parent).with_suffix("").parts))
    name = f"farfield_method_{file.stem}_{fingerprint(file)[:8]}"
    if name not in sys.modules:
        # The project's own modules come last, so that they hide no installed package.
        if (project := str(file.absolute().parent.parent)) not in sys.path:
            sys.path.append(project)
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(file)
        try:
            exec(compile(read_text(file), file, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
