import ast
from pathlib import Path

import pytest
import yaml

from tests.support import ROOT

STAGES = yaml.safe_load((ROOT / "dvc.yaml").read_text())["stages"]


def imports(file):
    for node in ast.walk(ast.parse((ROOT / file).read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("pipeline"):
            base = Path(*node.module.split("."))
            candidates = [base, *(base / alias.name for alias in node.names)]
            yield from (f for c in candidates if (ROOT / (f := c.with_suffix(".py"))).exists())


@pytest.mark.parametrize("name", STAGES)
def test_a_stage_depends_on_all_the_code_that_it_imports(name):
    seen, waiting = set(), [Path(f"pipeline/stages/{name}.py")]
    while waiting:
        if (file := waiting.pop()) not in seen:
            seen.add(file)
            waiting += imports(file)
    deps = STAGES[name]["deps"]
    assert sorted(str(f) for f in seen if not any(map(f.is_relative_to, deps))) == []


def test_the_library_does_not_import_the_stages_and_kernels_know_no_video():
    for file in (ROOT / "pipeline").rglob("*.py"):
        package = file.relative_to(ROOT).parts[1]
        used = {other.parts[1] for other in imports(file)}
        assert package == "stages" or "stages" not in used, file
        assert package != "kernels" or "video" not in used, file
