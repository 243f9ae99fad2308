"""The tutorial's commands, as its page gives them."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

from farfield.cli import main
from tests.support import ROOT

pytestmark = pytest.mark.slow  # It fits many whole models of images.


def without_figures(line):
    return re.sub(r"\d+", "N", line.partition(" Its answers")[0])


def test_the_tutorial_makes_measures_and_uses_a_model(tmp_path, monkeypatch, capsys):
    page = (ROOT / "docs/tutorial-model.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    for kind, block in re.findall(r"```(sh|text)\n(.*?)```", page, re.DOTALL):
        if kind == "text":
            said = set(map(without_figures, capsys.readouterr().out.splitlines()))
            assert set(map(without_figures, block.splitlines())) - {"..."} <= said
            continue
        for command, *arguments in map(shlex.split, block.splitlines()):
            if "--labels" in arguments:
                answers, asked = dict(pd.read_csv("answers.csv").values), pd.read_csv(arguments[-1])
                asked["class"] = [answers[Path(path).as_posix()] for path in asked["path"]]
                asked.to_csv(arguments[-1], index=False)
            monkeypatch.chdir(*arguments) if command == "cd" else main(arguments)
    passed = {answers[f"new/{file.name}"] for file in Path("sorted/normal").iterdir()}
    # The answers call the good parts by their folder's name, which is no kind of defect.
    assert passed == {"good"} and not Path("sorted/good").exists()
    assert len(list(Path("maps").glob("*.png"))) == 60
