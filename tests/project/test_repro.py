import json
import re

import pytest
import yaml

from tests.commands import run, stages_run
from tests.tables import read_table

RULES = {
    "udg": "training-domain validation",
    "clda": "target validation",
    "amkl": "cross-validation",
}


def metrics(project, line):
    return json.loads((project / f"reports/{line}.json").read_text())


def test_the_metrics_have_their_promised_shapes(project):
    udg = metrics(project, "udg")
    assert list(udg) == [
        "all_correlated",
        "domain_correlated",
        "category_correlated",
        "uncorrelated",
    ]
    assert list(udg["uncorrelated"]) == ["random", "erm", "hog", "darling", "farfield"]
    assert list(udg["all_correlated"]["darling"]) == ["10%", "100%"]
    assert udg["all_correlated"]["hog"]["100%"] > 90
    assert list(metrics(project, "clda")) == [
        "s_plus_t",
        "ent",
        "mme",
        "clda",
        "clda_matched",
        "farfield",
    ]
    amkl = metrics(project, "amkl")
    assert {key: list(value) for key, value in amkl.items()} == dict.fromkeys(
        ("sift", "st", "both"),
        ["svm_t", "svm_at", "fr", "asvm", "mkl", "dtsvm", "amkl", "amkl_cv", "farfield"],
    )
    assert amkl["st"]["amkl"]["map"] > 90 and metrics(project, "features")["amkl"]["accuracy"] > 85


def test_the_report_is_self_contained_and_owns_up_to_what_was_left_out(project):
    page = (project / "reports/index.html").read_text("utf-8")
    assert len(re.findall('src="data:', page)) == page.count("src=") >= 10 and "<b>" not in page
    assert "1 unreadable" in page and "copies of training files" in page


def test_the_report_names_the_exported_models_and_shows_each_class(project):
    page, tables = (project / "reports/index.html").read_text("utf-8"), project / "reports/tables"
    for line in ("udg", "clda", "amkl"):
        predictions = read_table(project / f"reports/{line}/predictions.csv")
        right = predictions["class"] == predictions["predicted"]
        about = json.loads((project / f"models/{line}/about.json").read_text())
        assert f"{about['method']}, by {about['chosen_by']}" in page.partition("</table>")[0]
        assert re.search(rf"models/{line} \({about['method']}\).*?>{right.mean():.1%}<", page)
        assert (f"{(~right).sum()} mistakes of models/{line}" in page) == (not right.all())
        assert "Recall (%) of each class" in (tables / f"{line}_recall.md").read_text("utf-8")
    assert "| 007 | 10 | 10 | 11 |" in (tables / "counts_images.md").read_text("utf-8")
    assert "| balanced accuracy |" in (tables / "clda.md").read_text("utf-8")
    assert "domain classifier is right on" in page and "NAME_matched" in page


def test_the_report_defines_its_terms_and_says_which_cell_it_shows(project):
    page = (project / "reports/index.html").read_text("utf-8")
    assert {"MAP", "st", "both", "tau"} < set(re.findall(r"<dt>(\w+)", page))
    assert "(1 of 8 comparisons)" in page and "models/udg is fitted on 100% of the labels" in page


@pytest.mark.parametrize("line", RULES)
def test_the_method_with_the_best_validation_score_is_exported(project, line):
    selection = read_table(project / f"reports/{line}/selection.csv").set_index("method")
    about, scores = (
        json.loads((project / f"models/{line}/about.json").read_text()),
        selection["validation"],
    )
    assert about["chosen_by"] == RULES[line] and scores.notna().all()
    assert scores[about["method"]] == scores.max()
    assert set(scores.index) == set(read_table(project / f"reports/{line}/methods.csv")["method"])


def test_a_second_run_does_nothing(project):
    assert stages_run(run("dvc", "repro", cwd=project)) == set()


def test_files_without_a_class_take_part_and_are_never_scored(project):
    for line, name in (("udg", "day/loose.png"), ("videos", "loose.avi")):
        split = read_table(min((project / f"data/{line}/splits").glob("*.csv")))
        assert split["role"][split["path"].str.endswith(name)].tolist() == ["unlabeled"]
        assert "NA" in set(split["class"]) or line == "videos"
    assert "3 of them without a class" in (project / "reports/index.html").read_text("utf-8")


def test_finished_work_leaves_no_tiles(project):
    assert not list((project / "data/cache/distance_tiles").iterdir())


def test_a_new_tau_reruns_only_pretraining_and_the_old_one_trains_nothing(copy):
    # As after a run on another processor, the last commit has other metrics than the workspace.
    (copy / "reports/clda.json").write_text('{"clda": 0}')
    run("git", "commit", "--all", "--message", "Another machine's metrics", cwd=copy)
    run("git", "checkout", "HEAD~", "reports/clda.json", cwd=copy)
    run("dvc", "exp", "save", "--name", "before", cwd=copy)
    done = run("dvc", "exp", "run", "-S", "tau=0.05", cwd=copy)
    assert "No file hash info" not in done.stderr
    assert stages_run(done) == {"pretrain", "evaluate", "udg", "report"}
    changes = run("dvc", "metrics", "diff", "before", cwd=copy).stdout
    assert set(re.findall(r"reports/\S+", changes)) == {"reports/udg.json"}
    plots = json.loads(run("dvc", "plots", "diff", "--json", cwd=copy).stdout)
    assert len(plots["data"]) == 4 and not plots.get("errors")
    assert not stages_run(run("dvc", "exp", "run", "-S", "tau=0.25", cwd=copy)) & {
        "pretrain",
        "evaluate",
    }


def test_a_new_theta_refits_only_the_classifiers(copy):
    params = yaml.safe_load((copy / "params.yaml").read_text())
    params["amkl"]["theta"] = 0.001
    (copy / "params.yaml").write_text(yaml.safe_dump(params))
    assert stages_run(run("dvc", "repro", "amkl", cwd=copy)) == {"amkl"}


def test_a_wrong_param_stops_before_any_work(copy):
    done = run("dvc", "exp", "run", "-S", "tau=abc", cwd=copy, succeeds=False)
    assert "error: tau: got 'abc'" in done.stderr and "Traceback" not in done.stderr
    assert not stages_run(done)


def test_results_travel_through_a_remote(copy, tmp_path):
    run("dvc", "remote", "add", "--default", "store", tmp_path / "store", cwd=copy)
    run("dvc", "push", cwd=copy)
    run("git", "commit", "--all", "--message", "Add a remote", cwd=copy)
    run("git", "clone", copy, tmp_path / "clone")
    run("dvc", "pull", cwd=tmp_path / "clone")
    for name in ("models/clda/model.safetensors", "reports/index.html"):
        assert (tmp_path / "clone" / name).read_bytes() == (copy / name).read_bytes()
