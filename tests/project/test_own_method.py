"""The manual's example of a researcher's own method, in a real project."""

import json
import re

import farfield
from tests.commands import change, run, stages_run
from tests.support import ROOT
from tests.tables import read_table


def test_the_manuals_method_is_run_reported_exported_and_rerun_alone(copy):
    example = re.search(
        r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text("utf-8"), re.DOTALL
    )
    (copy / "methods").mkdir()
    (file := copy / "methods/prototypes.py").write_text(example[1])
    (copy / "pipeline.py").write_text("raise SystemExit('not ours')")
    change(copy, clda__methods=["s_plus_t", "prototypes"], clda__export="prototypes")
    change(copy, methods={"prototypes": {"source_weight": 0.25}})
    assert stages_run(run("dvc", "repro", cwd=copy)) == {"adapt", "clda", "report"}
    assert json.loads((copy / "reports/clda.json").read_text())["prototypes"] > 90
    assert "The nearest class mean" in (copy / "reports/index.html").read_text("utf-8")
    expected = read_table(copy / "reports/clda/predictions.csv")
    found = farfield.load(copy / "models/clda").predict(
        copy.parent / "my photos" / p for p in expected["path"]
    )
    assert found["class"].tolist() == expected["predicted"].tolist()

    file.write_text(example[1].replace("np.array(means)", "-np.array(means)"))
    done = run("dvc", "repro", "clda", cwd=copy)
    assert stages_run(done) == {"adapt", "clda"}
    assert re.findall(r"(\w+) \S+: fitted", done.stderr) == ["prototypes"]
    assert json.loads((copy / "reports/clda.json").read_text())["prototypes"] < 10

    change(copy, methods={"prototypes": {"source_weight": 3}})
    assert (
        "methods.prototypes.source_weight" in run("dvc", "repro", cwd=copy, succeeds=False).stderr
    )


def test_a_method_that_returns_an_estimator_is_scored_and_another_is_exported(copy):
    (copy / "methods").mkdir()
    (copy / "methods/knn.py").write_text(
        "import farfield\n"
        "from sklearn.neighbors import KNeighborsClassifier\n"
        "class Knn(farfield.FewShotMethod):\n"
        "    name, preference = 'knn', 9\n"
        "    def fit(self, data):\n"
        "        known = data.labels >= 0\n"
        "        return KNeighborsClassifier().fit(data.features[known], data.labels[known])\n"
    )
    change(copy, clda__methods=["s_plus_t", "knn"])
    run("dvc", "repro", "clda", cwd=copy)
    assert json.loads((copy / "reports/clda.json").read_text())["knn"] > 90
    assert farfield.load(copy / "models/clda").about["method"] == "s_plus_t"
