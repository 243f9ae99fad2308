import doctest
import re

import pytest

import farfield
from tests.clips import write_clips
from tests.support import ROOT


@pytest.mark.parametrize("name", farfield.__all__)
def test_a_public_name_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if name == "timeline":
        write_clips(tmp_path / "clips")
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
    for test in doctest.DocTestFinder().find(getattr(farfield, name), name, globs={}):
        runner.run(test)
    assert runner.tries and not runner.failures


def test_the_manual_lists_just_the_public_names():
    listed = re.findall(r"^\| `(\w+)", (ROOT / "docs/api.md").read_text("utf-8"), re.MULTILINE)
    assert sorted(listed) == sorted(farfield.__all__)
