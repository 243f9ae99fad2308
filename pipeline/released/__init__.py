"""Keeps programs working that import from `pipeline.*` as release 1f826b1 had it.

New code never uses this package. An old module is now the library's module of the same name, or
the one in `_MOVED`. names.json says where each name went that this module no longer has, and
`definitions` has those that the library has no more use for.
"""

import json
import sys
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

_LIBRARY = ("core", "datasets", "networks", "udg", "clda", "video", "kernels", "models", "report")
_MOVED = {
    "clda.adapt": None,
    "clda.self_training": None,
    "kernels.baselines": None,
    "kernels.comparison": None,
    "kernels.methods": None,
    "kernels.metrics": "farfield.core.metrics",
    "kernels.transductive": "farfield.methods.transductive_ridge",
    "models.images": None,
    "networks.probe": "farfield.networks.knn",
    "report.style": "farfield.core.figures",
    "udg.bridging": "farfield.udg.methods.domain_bridging",
    "udg.hog": "farfield.networks.hog",
    "stages.shared": None,
    "stages.shared.backbones": None,
    "stages.shared.inputs": "pipeline.inputs",
    "stages.shared.params": "pipeline.params",
    "stages.shared.paths": "pipeline.paths",
    "stages.shared.plans": "farfield.experiments.plans",
    "stages.shared.results": "pipeline.outputs",
    "stages.shared.runner": "pipeline.runner",
    "stages.shared.training": "pipeline.compute",
    "stages.shared.udg_scoring": "pipeline.udg_scoring",
    "stages.shared.watching": None,
}


@cache
def _old_names() -> dict[str, dict[str, str]]:
    return json.loads(Path(__file__).with_name("names.json").read_text())


def _add_old_names(module: ModuleType, old: str) -> None:
    homes = _old_names().get(old, {})

    def find(name: str) -> Any:
        if name in homes:
            return resolve_name(homes[name])
        raise AttributeError(f"module {old!r} has no attribute {name!r}")

    vars(module)["__getattr__"] = find


class _Alias:
    def __init__(self, target: str | None) -> None:
        self.target = target

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        old = module.__name__
        if self.target:  # The very same module, so that a patched constant takes effect.
            module = sys.modules[old] = import_module(self.target)
        _add_old_names(module, old)


class _Stage(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _add_old_names(module, module.__name__)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        package, _, rest = name.partition(".")
        if package != "pipeline" or name not in _old_names():
            return None
        if rest in _LIBRARY or rest == "stages.shared":
            return ModuleSpec(name, _Alias(None), is_package=True)  # type: ignore[arg-type]
        if rest in _MOVED or not rest.startswith("stages"):
            return ModuleSpec(name, _Alias(_MOVED.get(rest, f"farfield.{rest}")))  # type: ignore[arg-type]
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin:
            spec.loader = _Stage(name, spec.origin)
        return spec


def install() -> None:
    sys.meta_path.insert(0, _Finder)
