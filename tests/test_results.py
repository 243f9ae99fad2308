"""The experiments behind docs/results.md."""

import re

import numpy as np
import pytest
import yaml

from benchmarks import results
from tests.commands import environment

pytestmark = pytest.mark.slow  # It starts other processes.


def test_the_page_has_a_filled_block_for_each_table_and_no_other():
    experiments = yaml.safe_load(results.EXPERIMENTS.read_text("utf-8"))
    wanted = [block for name, each in experiments.items() for block in each.get("tables", [name])]
    found = re.findall(r"<!-- (\w+) -->\n\| ", results.PAGE.read_text("utf-8"))
    assert sorted(found) == sorted(wanted)


def test_an_experiment_runs_and_replaces_its_block(tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    for seed, domain in enumerate("ab"):
        labels = np.arange(30) % 3
        values = np.random.default_rng(seed).normal(0, 0.05, (30, 3)) + np.eye(3)[labels]
        np.savez(tmp_path / f"data/{domain}.npz", features=values, labels=labels)
    params = {"features": "DATA/data", "amkl.methods": ["fr"], "precomputed.draws": 2}
    table = {"file": "scores", "rows": "{method}", "columns": ["{target}"], "value": "accuracy"}
    experiment = {"stage": "features", "params": params, "tables": {"mine": table}}
    monkeypatch.setattr(results, "EXPERIMENTS", tmp_path / "experiments.yaml")
    monkeypatch.setattr(results, "PAGE", tmp_path / "page.md")
    monkeypatch.setattr(results, "code_state", lambda: "abc")
    monkeypatch.setenv("PATH", environment()["PATH"])
    results.EXPERIMENTS.write_text(yaml.safe_dump({"tiny": experiment}))
    results.PAGE.write_text("Above\n<!-- mine -->\nstale\n<!-- end -->\nBelow")
    results.main(str(tmp_path))
    page = results.PAGE.read_text("utf-8")
    assert page.startswith("Above") and page.endswith("Below") and "stale" not in page
    assert "| fr | 100.0 ± 0.0 | 100.0 ± 0.0 |" in page
    assert re.search(r"`tiny`, at abc, in \d+ s", page)
