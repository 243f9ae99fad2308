"""Run the experiments of benchmarks/results.yaml, and write their tables into docs/results.md.

python -m benchmarks.results DATA [NAME...]    # DATA holds the files that the experiments name
"""

import subprocess
import sys
import tempfile
import time
from functools import reduce
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from benchmarks.markdown import markdown
from farfield.core.errors import check_choice
from farfield.core.tables import mean_and_spread, read_table
from farfield.project import create_project
from farfield.report.tables import plus_minus

ROOT = Path(__file__).parent.parent
EXPERIMENTS, PAGE = ROOT / "benchmarks/results.yaml", ROOT / "docs/results.md"
Spec = dict[str, Any]


def run_pipeline(experiment: Spec, data: Path) -> dict[str, pd.DataFrame]:
    """The result files that the tables name, over all variants, from a new project."""
    found: dict[str, list[pd.DataFrame]] = {
        spec["file"]: [] for spec in experiment["tables"].values()
    }
    with tempfile.TemporaryDirectory() as scratch:
        create_project(project := Path(scratch, "study"))
        defaults = (project / "params.yaml").read_text()
        for variant, changes in experiment.get("variants", {"": {}}).items():
            params = yaml.safe_load(defaults)
            for key, value in (experiment["params"] | changes).items():
                *sections, last = key.split(".")
                is_path = isinstance(value, str) and value.startswith("DATA/")
                value = str(data / value.removeprefix("DATA/")) if is_path else value
                reduce(dict.__getitem__, sections, params)[last] = value
            (project / "params.yaml").write_text(yaml.safe_dump(params))
            subprocess.run(["dvc", "repro", experiment["stage"]], cwd=project, check=True)
            for file, parts in found.items():
                table = read_table(project / "reports" / experiment["stage"] / f"{file}.csv")
                parts.append(table.assign(variant=variant))
    return {file: pd.concat(parts, ignore_index=True) for file, parts in found.items()}


def table_of(runs: pd.DataFrame, spec: Spec) -> pd.DataFrame:
    """Means and spreads of `value`. `rows` and each of `columns` are patterns of column names."""
    runs = runs.query(spec["where"]) if "where" in spec else runs
    runs = runs.assign(value=runs[spec["value"]] * spec.get("scale", 1))
    records, parts = runs.to_dict("records"), []
    runs = runs.assign(row=[spec["rows"].format(**record) for record in records])
    for pattern in spec["columns"]:
        named = runs.assign(column=[pattern.format(**record) for record in records])
        parts.append(mean_and_spread(named, ["row", "column"], "value"))
    means = pd.concat(parts)
    means["cell"] = list(map(plus_minus, means["value"], means["std"]))
    table = means.pivot_table("cell", "row", "column", aggfunc="first", sort=False)
    return table[means["column"].unique()].rename_axis(index=spec.get("heading", "Method"))


def code_state() -> str:
    def git(*words: str) -> str:
        return subprocess.check_output(["git", *words], cwd=ROOT, text=True).strip()

    changed = git("status", "--porcelain", "farfield", "pipeline", "benchmarks", "params.yaml")
    return git("rev-parse", "--short", "HEAD") + (" with changes" if changed else "")


def run_experiment(name: str, experiment: Spec, data: Path) -> dict[str, str]:
    """The text of each of its blocks in the page. The last one says when they were made."""
    state, start = code_state(), time.monotonic()
    if "command" in experiment:
        words = [word.replace("DATA/", f"{data}/") for word in experiment["command"].split()]
        blocks = {
            name: subprocess.check_output([sys.executable, "-m", *words], cwd=ROOT, text=True)
        }
    else:
        files = run_pipeline(experiment, data)
        blocks = {
            block: markdown(table_of(files[spec["file"]], spec))
            for block, spec in experiment["tables"].items()
        }
    last, seconds = list(blocks)[-1], time.monotonic() - start
    note = f"<sub>Experiment `{name}`, at {state}, in {seconds:.0f} s.</sub>"
    return blocks | {last: f"{blocks[last].strip()}\n\n{note}"}


def with_blocks(page: str, blocks: dict[str, str]) -> str:
    for name, text in blocks.items():
        start, end = f"<!-- {name} -->\n", "<!-- end -->"
        before, after = page.split(start)
        page = f"{before}{start}{text.strip()}\n{after[after.index(end) :]}"
    return page


def main(data: str, *names: str) -> None:
    experiments = yaml.safe_load(EXPERIMENTS.read_text("utf-8"))
    for name in names:
        check_choice("experiment", name, experiments)
    for name in names or experiments:
        blocks = run_experiment(name, experiments[name], Path(data).absolute())
        PAGE.write_text(with_blocks(PAGE.read_text("utf-8"), blocks), "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
