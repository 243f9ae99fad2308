"""A project in which only `deploy` has run."""

import json
import shutil
import sys

import pytest

import farfield
from tests.commands import change, run, stages_run
from tests.support import ROOT, tiny_cnn

DATA = ROOT / "tests/released/8f0728e"


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deploy") / "study"
    run(sys.executable, "-m", "farfield", "init", folder)
    source, target = str(DATA / "labeled"), str(DATA / "new")
    change(folder, deploy__source=source, deploy__target=target, deploy__backbone="hog")
    assert stages_run(run("dvc", "repro", "deploy", cwd=folder)) == {"deploy"}
    return folder


def test_a_clone_pulls_the_model_and_can_run_the_other_stages(deployed, tmp_path):
    folder, clone = shutil.copytree(deployed, tmp_path / "study"), tmp_path / "clone"
    run("dvc", "remote", "add", "--default", "store", tmp_path / "store", cwd=folder)
    run("dvc", "push", cwd=folder)
    run("git", "add", "--all", cwd=folder)
    run("git", "commit", "--message", "Deploy", cwd=folder)
    run("git", "clone", folder, clone)
    run("dvc", "pull", cwd=clone)
    assert farfield.load(clone / "models/deploy").classes == ["cracked", "ok"]
    assert stages_run(run("dvc", "repro", "deploy", "features", cwd=clone)) == {"features"}


def test_a_single_stage_is_recorded_with_the_params_that_it_ran_with(deployed, tmp_path):
    folder = shutil.copytree(deployed, tmp_path / "study")

    def method_after(*arguments):
        run("dvc", "repro", *arguments, "deploy", cwd=folder)
        return json.loads((folder / "reports/deploy.json").read_text())["method"]

    change(folder, deploy__method="pooled")
    assert method_after("--single-item", "--force") == "pooled"
    change(folder, deploy__method="auto")
    assert method_after() == "auto"
    change(folder, deploy__method="pooled")
    assert method_after("--single-item", "check_params") == "pooled"


def test_good_images_alone_make_a_model_and_a_change_to_them_is_noticed(deployed, tmp_path):
    folder = shutil.copytree(deployed, tmp_path / "study")
    good = shutil.copytree(DATA / "labeled/ok", folder / "good")
    change(folder, deploy__source="none", deploy__normal="good", deploy__false_alarms=0.3)
    run("dvc", "repro", "deploy", cwd=folder)
    assert farfield.load(folder / "models/deploy").classes == ["normal", "anomalous"]
    assert "most 30%" in (folder / "models/deploy/index.html").read_text("utf-8")
    min(good.iterdir()).unlink()
    assert stages_run(run("dvc", "repro", "deploy", cwd=folder)) == {"deploy"}


def test_distill_adds_a_small_model(deployed, tmp_path):
    folder = shutil.copytree(deployed, tmp_path / "study")
    change(folder, deploy__distill=tiny_cnn(tmp_path / "cnn"), deploy__normal="ok")
    run("dvc", "repro", "deploy", cwd=folder)
    small = farfield.load(folder / "models/deploy/small")
    assert small.classes == farfield.load(folder / "models/deploy").classes
    assert small.encoder.architecture.name == "test_resnet"
    assert "small_agreement" in json.loads((folder / "reports/deploy.json").read_text())


def test_it_makes_a_model_of_tags(deployed, tmp_path):
    folder = shutil.copytree(deployed, tmp_path / "study")
    change(folder, deploy__tags=True)
    run("dvc", "repro", "deploy", cwd=folder)
    table = farfield.load(folder / "models/deploy").predict(DATA / "new")
    assert {"cracked", "ok"} <= set(table["tags"]) and "class" not in table
