"""Stages run by hand in a finished project, as DVC would run them."""

import json
import re
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest

import farfield
from farfield.networks.backbones import fetch_encoder
from farfield.networks.encoders import weights_of
from tests import seams
from tests.commands import change, environment, run, stages_run
from tests.support import TINY, needs_torchrun, tiny_dinov2
from tests.tables import read_table


def command(stage):
    return [sys.executable, "-m", *f"pipeline.stages.{stage}".split()]


def run_stages(project, *stages):
    return "".join(run(*command(stage), cwd=project).stderr for stage in stages)


def kill_after_a_checkpoint(project):
    def checkpoints():
        return list((project / "data/cache/checkpoints").glob("*/[!.]*.safetensors"))

    earlier = len(checkpoints())
    with subprocess.Popen(command("pretrain darling"), cwd=project, env=environment()) as stage:
        while len(checkpoints()) < earlier + 2:  # the domain classifier's, then the encoder's
            assert stage.poll() is None
            time.sleep(0.01)
        stage.kill()


def test_a_killed_stage_resumes_but_not_under_another_tau(copy):
    change(
        copy,
        udg__settings=["all_correlated"],
        recipes__quick__pretrain__steps=150,
        compute__checkpoint_seconds=0,
    )
    run_stages(copy, "split_udg", "pretrain darling")
    (encoder,) = (copy / "data/udg/encoders/darling").glob("*.safetensors")
    unbroken = encoder.read_bytes()
    kill_after_a_checkpoint(copy)
    change(copy, tau=0.1)
    assert (
        "resuming" not in run_stages(copy, "pretrain darling") and encoder.read_bytes() != unbroken
    )
    change(copy, tau=0.25)
    assert run_stages(copy, "pretrain darling").count("resuming") == 2
    assert encoder.read_bytes() == unbroken
    assert not list((copy / "data/cache/checkpoints").glob("*/*"))


def test_pretraining_never_sees_a_class_label(copy):
    folder = copy / "data/udg/encoders/darling"
    before = {
        f.name: f.read_bytes() for f in [*folder.glob("*.safetensors"), folder / "losses.csv"]
    }
    for file in [*(copy / "data/udg/splits").glob("*.csv"), copy / "data/images/manifest.csv"]:
        read_table(file).assign(**{"class": "x", "path": "x"}).to_csv(file, index=False)
    run_stages(copy, "pretrain darling")
    assert len(before) == 5 and all((folder / name).read_bytes() == before[name] for name in before)


def test_a_method_that_equals_another_takes_its_encoders_and_no_other_does(copy):
    def encoders(method):
        return [
            f.read_bytes() for f in sorted(copy.glob(f"data/udg/encoders/{method}/*.safetensors"))
        ]

    assert "takes its encoders" in run_stages(copy, "pretrain darling_matched")
    losses = read_table(copy / "data/udg/encoders/darling_matched/losses.csv")
    assert set(losses["method"]) == {"darling_matched"}
    shutil.rmtree(copy / "data/udg/encoders/farfield")
    copied = encoders("darling_matched")
    assert "takes" not in run_stages(copy, "pretrain darling_matched")
    assert encoders("darling_matched") == copied
    change(copy, tau=0.1)
    assert "takes" not in run_stages(copy, "pretrain farfield")


@needs_torchrun
def test_params_choose_torchrun(copy):
    losses = copy / "data/udg/encoders/farfield/losses.csv"
    alone = read_table(losses)["loss"][0]
    change(copy, compute__processes=2)
    run_stages(copy, "pretrain farfield")
    assert read_table(losses)["loss"][0] == pytest.approx(alone, rel=1e-4)


def test_a_frozen_backbone_serves_all_three_lines(copy):
    weights = str(copy.parent / "backbone.safetensors")
    (copy / "models/udg/model.safetensors").replace(weights)
    change(copy, recipes__quick__backbone=weights, recipes__quick__frozen=True, seeds=[0, 1])
    change(copy, video__backbone=weights, video__backbone_size=16)
    run("dvc", "repro", cwd=copy)
    udg, clda, amkl = (
        json.loads((copy / f"reports/{n}.json").read_text()) for n in ("udg", "clda", "amkl")
    )
    assert list(udg["all_correlated"]) == ["frozen", "hog", "farfield"]
    assert {"clda", "probe", "kernel_amkl"} < set(clda) and "both_and_pretrained" in amkl
    assert "clda_matched" not in clda
    assert "pretrained, frozen" in (copy / "reports/tables/clda.md").read_text("utf-8")
    for line, folder in (("clda", "my photos"), ("amkl", "clips")):
        expected = read_table(copy / f"reports/{line}/predictions.csv")
        found = farfield.load(copy / "models" / line).predict(
            copy.parent / folder / p for p in expected["path"]
        )
        assert found["class"].tolist() == expected["predicted"].tolist()


def test_lines_can_be_turned_off(copy):
    change(copy, images="none", videos="none", udg__methods=["darling"])
    run("dvc", "repro", cwd=copy)
    assert json.loads((copy / "reports/clda.json").read_text()) == {"skipped": "its data is `none`"}
    page = (copy / "reports/index.html").read_text("utf-8")
    assert re.findall(r'<th scope="row"><a [^>]*>([^<]*)', page) == ["Precomputed features"]


def test_pytest_can_call_a_stage_alone_and_an_export_that_cannot_be_met_is_refused(
    copy, monkeypatch
):
    monkeypatch.chdir(copy)
    change(copy, udg__export="hog")
    seams.run_stage("udg")
    assert farfield.load("models/udg").about["method"] == "hog"
    change(copy, clda__export="probe")
    with pytest.raises(
        farfield.FarfieldError, match="clda.export: got 'probe'; allowed: .*farfield"
    ):
        seams.run_stage("clda")


def test_the_export_follows_validation_and_never_a_test_score(copy, monkeypatch):
    monkeypatch.chdir(copy)
    for file in (copy / "data/clda/classifiers").glob("*/scores.csv"):
        name = file.parent.name
        scores = {"accuracy": 90 * (name == "mme"), "validation_accuracy": 90 * (name == "ent")}
        read_table(file).assign(**scores).to_csv(file, index=False)
    seams.run_stage("clda")
    assert farfield.load("models/clda").about["method"] == "ent"


def test_the_last_blocks_of_a_dinov2_train_in_both_lines(copy):
    tuned = {"backbone": str(tiny_dinov2(copy.parent / "dino")), "weights": "pretrained"}
    recipe = TINY.but(**tuned, trained_blocks=2).model_dump()
    change(copy, recipes__quick=recipe, udg__settings=["all_correlated"], udg__export="darling")
    change(copy, clda__methods=["s_plus_t", "clda"], clda__export="clda", amkl__methods=[])
    run("dvc", "repro", "udg", "clda", cwd=copy)
    start = weights_of(fetch_encoder(*tuned.values(), 16))
    for line in ("udg", "clda"):
        model = farfield.load(copy / "models" / line)
        assert "last blocks trained: 2" in model.about["backbone"]
        moved = [k for k, v in weights_of(model.encoder).items() if not np.array_equal(v, start[k])]
        assert {(re.findall(r"\.(\d)\.", k) or k.split("."))[-2:][0] for k in moved} == {
            "1",
            "2",
            "layernorm",
        }
        expected = read_table(copy / f"reports/{line}/predictions.csv")
        found = model.predict(copy.parent / "my photos" / p for p in expected["path"])
        assert (found["class"] == expected["predicted"]).mean() > 0.95  # Tokens are float16.


def test_deploy_follows_the_users_labels_and_no_labels_are_compared_too(copy):
    target = shutil.copytree(copy.parent / "my photos/dusk/NA", copy.parent / "new")
    labels = copy.parent / "labels.csv"
    labels.write_text("path,class,purpose\n0.png,NA,train\n")
    deploy = {"source": ["../my photos/day"], "target": str(target), "labels": "../labels.csv"}
    change(copy, deploy=deploy | {"backbone": "hog"}, clda__shots=0)
    run("dvc", "repro", "deploy", "clda", cwd=copy)
    assert json.loads((copy / "reports/deploy.json").read_text())["accuracy"] is None
    assert set(farfield.load(copy / "models/deploy").predict(target)["class"]) == {"NA"}
    table = json.loads((copy / "reports/clda.json").read_text())
    assert {"source_only", "coral", "auto"} < set(table) and "clda" not in table
    labels.write_text("path,class,purpose\n0.png,NA,train\n1.png,NA,check\n")
    assert stages_run(run("dvc", "repro", "deploy", cwd=copy)) == {"deploy"}
    assert json.loads((copy / "reports/deploy.json").read_text())["accuracy"] == 100
