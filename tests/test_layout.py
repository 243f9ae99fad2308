"""The direction of imports, and what importing may not do."""

import sys

import pytest

from farfield.core.imports import imported_names
from tests.commands import run
from tests.support import ROOT

# A package may import from the rows above its own.
LAYERS = [
    {"core"},
    {"datasets"},
    {"networks", "shallow"},
    {"clda", "video", "kernels"},
    {"features", "udg"},
    {"methods"},
    {"trust"},
    {"tasks"},
    {"models"},
    {"labels", "pages"},
    {"adaptation"},
    {"desk", "timelines"},
    {"experiments"},
    {"report"},
]


def imports(file):
    return [name.split(".") for name in imported_names(file.read_bytes(), for_typing=True)]


@pytest.mark.parametrize("package", sorted(set().union(*LAYERS)))
def test_a_package_imports_only_from_below(package):
    level = next(number for number, layer in enumerate(LAYERS) if package in layer)
    forbidden = set().union(*LAYERS[level:]) - {package}
    for file in (ROOT / "farfield" / package).rglob("*.py"):
        assert (
            not {name[1] for name in imports(file) if name[0] == "farfield" and name[1:]}
            & forbidden
        ), file


def test_the_library_never_imports_the_stages():
    for file in (ROOT / "farfield").rglob("*.py"):
        assert all(name[0] != "pipeline" for name in imports(file)), file


@pytest.mark.slow
def test_importing_changes_no_global_state_and_a_users_pipeline_does_no_harm(tmp_path):
    (tmp_path / "pipeline.py").write_text("raise SystemExit('not ours')")
    program = """
import pkgutil, importlib, sys, cv2, matplotlib, torch, farfield
state = lambda: (torch.get_num_threads(), cv2.getNumThreads(), repr(matplotlib.rcParams))
torch.set_num_threads(2)
before = state()
for package in ("farfield", "pipeline"):
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, package + "."):
        if "__main__" not in module.name:
            importlib.import_module(module.name)
    sys.path.remove("") if "" in sys.path else None
assert state() == before
"""
    run(sys.executable, "-c", program, cwd=tmp_path)


def test_every_package_has_a_layer():
    packages = {file.parent.name for file in ROOT.glob("farfield/*/__init__.py")}
    assert packages == set().union(*LAYERS)
