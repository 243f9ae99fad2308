"""The commands of the tutorial on comparisons, as its page gives them."""

import re
import shlex

from farfield.cli import main
from tests.commands import change, run
from tests.support import ROOT


def without_figures(text):
    return {" ".join(re.sub(r"-?[\d.]+", "N", line).split()) for line in text.splitlines()}


def test_the_tutorial_compares_three_methods_at_two_numbers_of_labels(tmp_path, monkeypatch):
    page = (ROOT / "docs/tutorial-comparison.md").read_text("utf-8")
    monkeypatch.chdir(folder := tmp_path)
    printed = ""
    for kind, block in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if kind == "text":
            assert without_figures(printed) == without_figures(block.removeprefix("...\n"))
        elif kind == "yaml":
            params = (folder / "params.yaml").read_text("utf-8")
            edited, count = re.subn(r"  methods: \[s_plus_t.*\n", block, params)
            assert count == 1
            (folder / "params.yaml").write_text(edited, "utf-8")
            change(folder, recipes__quick__adapt__steps=5)  # The page's figures need all 360.
        for command, *arguments in map(shlex.split, block.splitlines() if kind == "sh" else []):
            if command == "farfield":
                main(arguments)
            elif command == "cd":
                folder = folder.joinpath(*arguments)
            else:
                printed = run(command, *arguments, cwd=folder).stdout.strip()
    # `pooled` trains no network, so its figures are the page's.
    shown, found = (re.search(r"pooled +(\d\S+) +(\S+) +-", text) for text in (page, printed))
    assert all(abs(float(shown[n]) - float(found[n])) < 1 for n in (1, 2))
