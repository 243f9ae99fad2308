"""A stage reruns when what it uses changes, and otherwise does not."""

import re
import shutil
import sys

import pytest
import yaml

from farfield.core import imports
from farfield.core.methods import LINES, find_method, method_files
from pipeline import stamps
from pipeline.params import Params, validate
from tests.commands import run
from tests.support import ROOT

pytestmark = pytest.mark.slow  # It starts other processes.
STAGES = yaml.safe_load((ROOT / "dvc.yaml").read_text())["stages"]
# How the work is spread over cores and machines changes no result.
NEUTRAL = ["version", "compute", "methods", "udg.baselines", "clda.methods", "amkl.methods"]


def leaves(values, above=""):
    for key, value in values.items():
        yield from leaves(value, f"{above}{key}.") if isinstance(value, dict) else [above + key]


def test_every_params_key_is_tracked_by_a_stage_or_a_method():
    values = Params().model_dump()
    values["recipe"] = values.pop("recipes")["quick"]
    tracked = [key for keys in stamps.KEYS.values() for key in keys.split() if key != "recipe"]
    for line in LINES:
        for method in (find_method(line, name) for name in method_files(line)):
            tracked += [f"{method.settings_at}.{key}" for key in method.Settings.model_fields]
    tracked += ["udg.conditions", "clda.conditions"]  # with each method, as tested below
    starts = tuple(f"{key}." for key in tracked + NEUTRAL)
    assert [key for key in leaves(values) if not f"{key}.".startswith(starts)] == []


@pytest.mark.parametrize("stage", [name for name in STAGES if name != "check_params"])
def test_a_stage_depends_on_its_stamp_which_has_the_keys_that_it_reads(stage):
    assert STAGES[stage].get("do", STAGES[stage])["deps"][0].startswith(f"data/stamps/{stage}")
    keys = [
        k for name, keys in stamps.KEYS.items() if name.split("@")[0] == stage for k in keys.split()
    ]
    code = (ROOT / f"pipeline/stages/{stage}.py").read_text()
    code = code.replace("chosen_recipe", "recipe").replace("all_seeds", "seeds")
    for read in set(re.findall(r"\bparams\.(\w+(?:\.\w+)?)", code)) - {"yaml"}:
        assert any(
            f"{read}.".startswith(f"{k}.") or k.startswith(f"{read}.") for k in keys + NEUTRAL
        ), read


def changed(before, after):
    return {stage for stage in after if before.get(stage) != after[stage]}


@pytest.mark.parametrize(
    ("text", "stages"),
    [
        (
            "udg: {bank: {momentum: 0.5}}",
            {f"{s}@darling{m}" for s in ("pretrain", "evaluate") for m in ("", "_matched")},
        ),
        (
            "udg: {conditions: {bend: 0.1}}",
            {"evaluate_baselines"}
            | {f"{s}@{m}" for s in ("pretrain", "evaluate") for m in ("moco", "darling")},
        ),
        ("clda: {conditions: {edges: true}}", {"adapt"}),
        ("clda: {alpha: 2}", {"adapt"}),
        ("clda: {methods: [mme]}", {"adapt"}),
        ("amkl: {methods: [fr]}", {"amkl"}),
        ("udg: {baselines: [hog]}", {"evaluate_baselines"}),
        ("compute: {workers: 1}", set()),
    ],
)
def test_a_param_changes_the_stamps_of_its_stages(tmp_path, monkeypatch, text, stages):
    monkeypatch.chdir(tmp_path)
    before, after = (stamps.all_stamps(validate(yaml.safe_load(each))) for each in ("{}", text))
    assert changed(before, after) == stages


def test_an_edit_to_the_installed_library_changes_the_stamps_of_its_stages(tmp_path):
    for name in ("farfield", "pipeline"):
        shutil.copytree(ROOT / name, tmp_path / name)
    shutil.copy(ROOT / "params.yaml", tmp_path)

    def read_stamps():
        run(sys.executable, "-m", "pipeline.stages.check_params", cwd=tmp_path)
        return {file.stem: file.read_text() for file in tmp_path.glob("data/stamps/*")}

    before = read_stamps()
    for name in ("udg/methods/moco.py", "methods/fr.py", "report/tables.py", "cli.py"):
        with (tmp_path / "farfield" / name).open("a") as file:
            file.write("EDITED = True\n")
    assert changed(before, read_stamps()) == {"pretrain@moco", "evaluate@moco", "amkl", "report"}


def test_a_methods_code_is_its_helpers_and_ours_but_no_other_package(tmp_path, monkeypatch):
    files = {
        "mine.py": "import numpy, farfield\nfrom helpers.a import f\nfarfield.LinearProbe",
        "helpers/__init__.py": "",
        "helpers/a.py": "from .b import f",
        "helpers/b.py": "",
        "helpers/unused.py": "",
        "site/numpy.py": "",
        "site/farfield/core/linear.py": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(imports, "_INSTALLED", tmp_path / "site")
    used = {
        file.relative_to(tmp_path).as_posix() for file in imports.used_files(tmp_path / "mine.py")
    }
    assert used == set(files) - {"helpers/unused.py", "site/numpy.py"}
