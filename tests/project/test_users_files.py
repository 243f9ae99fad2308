"""Whatever users do to their files, the next `dvc repro` lists what is there now."""

import shutil
import sys

import pytest

from pipeline.params import load_params
from tests.commands import change, run
from tests.support import needs_links, write_images
from tests.tables import read_table


@pytest.fixture
def study(tmp_path):
    write_images(tmp_path / "a", each=1)
    run(sys.executable, "-m", "farfield", "init", tmp_path / "study")
    change(tmp_path / "study", images="../a", videos="none", skip_unreadable=True)
    return tmp_path / "study"


def listing(study):
    run("dvc", "repro", "list_images", cwd=study)
    return read_table(study / "data/images/listing.csv").set_index("path")["sha256"].to_dict()


def stamp(study):
    run(sys.executable, "-m", "pipeline.stages.check_params", cwd=study)
    return (study / "data/stamps/list_images.json").read_text()


@needs_links
def test_a_folder_that_is_linked_left_changed_and_moved(study, tmp_path):
    photos, other = tmp_path / "a", write_images(tmp_path / "b", ("cellar",), each=2)
    (photos / "cellar").symlink_to(other / "cellar")
    (photos / "away").symlink_to(tmp_path / "unmounted")
    (photos / ".dvc").mkdir()
    (photos / ".dvcignore").touch()
    assert len(listing(study)) == 20
    change(study, images="../b")
    assert len(listing(study)) == 8
    change(study, images="../a")
    assert len(listing(study)) == 20
    shutil.copy(photos / "day/ant/0.png", other / "cellar/ant/new.png")
    found = listing(study)
    assert "cellar/ant/new.png" in found
    photos.rename(tmp_path / "moved")
    refusal = run("dvc", "repro", "list_images", cwd=study, succeeds=False).stderr
    assert "error: images: '../a' is not a path" in refusal
    change(study, images="../moved")
    assert listing(study) == found


def test_a_table_whose_files_come_and_go(study, tmp_path):
    table, rows = tmp_path / "a/all.csv", ["day/ant/0.png,day,ant\n", "late.png,day,bee\n"]
    table.write_text("path,domain,class\n" + "".join(rows))
    change(study, images="../a/all.csv")
    missing = stamp(study)
    shutil.copy(tmp_path / "a/day/bee/0.png", tmp_path / "a/late.png")
    assert listing(study)["late.png"] and stamp(study) != missing
    (tmp_path / "a/late.png").unlink()
    table.write_text("path,domain,class\n" + rows[0])
    assert list(listing(study)) == ["day/ant/0.png"]


def test_a_list_that_joins_a_folder_of_lists(study, tmp_path):
    (lists := tmp_path / "a/lists").mkdir()
    (lists / "day.txt").write_text("day/ant/0.png 0\n")
    change(study, images="../a/lists")
    before = stamp(study)
    (lists / "dusk.txt").write_text("dusk/ant/0.png 0\n")
    assert stamp(study) != before


def test_photographs_inside_the_project_are_never_deleted(study):
    write_images(study / "data/sources/images", each=1)
    change(study, images="data/sources/images")
    assert len(listing(study)) == len(list(study.glob("data/sources/images/*/*/*"))) == 12
    write_images(study / "data/udg/splits", each=1)
    change(study, images="data/udg/splits")
    assert "which DVC deletes" in run("dvc", "repro", cwd=study, succeeds=False).stderr
    assert len(list(study.glob("data/udg/splits/*/*/*"))) == 12


def test_a_lone_method_gets_one_line(study):
    done = run("dvc", "exp", "run", "-S", "udg.methods=darling", cwd=study, succeeds=False)
    assert "expected list" in done.stderr and len(done.stderr.splitlines()) == 1


def test_init_takes_the_users_data_and_turns_the_built_in_data_off(tmp_path):
    write_images(tmp_path / "my: $photos", each=1)
    arguments = "init", "study", "--images", "my: $photos", "--recipe", "pretrained"
    run(sys.executable, "-m", "farfield", *arguments, cwd=tmp_path)
    params = load_params(tmp_path / "study/params.yaml")
    assert (params.recipe, params.videos, params.deploy.source) == ("pretrained", "none", ["none"])
    assert params.images == str(tmp_path / "my: $photos")
