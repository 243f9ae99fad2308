"""Programs and projects that were made for an earlier release."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import yaml

from farfield.cli import main
from tests.commands import run
from tests.support import ROOT

pytestmark = pytest.mark.slow  # It starts other processes.
RELEASE = Path(__file__).with_name("1f826b1")


def test_a_program_that_calls_the_second_releases_api_and_flags_runs(tmp_path):
    home = shutil.copytree(RELEASE.with_name("3f4919c"), tmp_path / "home")
    run(sys.executable, "program.py", RELEASE / "clips", cwd=home)


def test_every_released_stage_name_is_one_still():
    old, new = (
        yaml.safe_load(file.read_text())["stages"]
        for file in (RELEASE / "dvc.yaml.txt", ROOT / "dvc.yaml")
    )
    assert set(old) <= set(new)


@pytest.fixture
def old_project(tmp_path):
    """The released dvc.yaml and params, with two files that stand for its copy of the library."""
    shutil.copy(RELEASE / "dvc.yaml.txt", tmp_path / "dvc.yaml")
    (tmp_path / "params.yaml").write_text(
        (RELEASE / "params.yaml").read_text().replace("tau: 0.25", "tau: 0.3")
    )
    (tmp_path / "pipeline/core").mkdir(parents=True)
    (tmp_path / "pipeline/__init__.py").write_text(
        '"""Farfield\'s library and the DVC stages that run it."""\n'
    )
    (tmp_path / "pipeline/core/errors.py").write_text("# changed by the user")
    run("git", "init", cwd=tmp_path)
    return tmp_path


def test_upgrade_replaces_what_is_ours_and_keeps_what_is_the_users(old_project, capsys):
    params = (old_project / "params.yaml").read_text()
    said = run(sys.executable, "-m", "farfield", "upgrade", old_project).stdout
    assert (
        "Kept pipeline/core/errors.py" in said
        and (old_project / "params.yaml").read_text() == params
    )
    assert [file.name for file in old_project.glob("pipeline/**/*.py")] == ["errors.py"]
    run("dvc", "repro", "check_params", cwd=old_project)
    assert (
        json.loads((old_project / "data/stamps/pretrain@moco.json").read_text())["params"]["tau"]
        == 0.3
    )
    main(["upgrade", str(old_project)])
    assert capsys.readouterr().out == "The project is up to date.\n"


def test_a_changed_dvc_yaml_stays_with_the_code_that_it_runs(old_project, capsys):
    mine = (old_project / "dvc.yaml").read_text() + "# mine\n"
    (old_project / "dvc.yaml").write_text(mine)
    main(["upgrade", str(old_project)])
    assert (
        old_project / "dvc.yaml"
    ).read_text() == mine and "Merge dvc.yaml.new" in capsys.readouterr().out
    assert (old_project / "pipeline/__init__.py").exists()
    (old_project / "dvc.yaml").write_text((old_project / "dvc.yaml.new").read_text() + "# mine\n")
    main(["upgrade", str(old_project)])
    assert (
        not (old_project / "pipeline/__init__.py").exists()
        and "Merge" not in capsys.readouterr().out
    )
