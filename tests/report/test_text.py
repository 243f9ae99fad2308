import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from scipy.stats import ttest_rel

from farfield.core.figures import panels, shared_legend
from farfield.report.page import render_page
from farfield.report.sections import Section
from farfield.report.tables import pivot
from farfield.report.verdicts import paired_interval, what_is_exported, who_leads
from tests.support import SEEDS


def summary(spread, methods=("a", "b")):
    columns = {"method": methods, "score": [70.0, 75.0], "std": spread, "kind": "x"}
    return pd.DataFrame(columns | {"repeats": 3, "spread_over": "seeds"})


def runs(first, second):
    rows = [(m, n, v) for m, values in (("a", first), ("b", second)) for n, v in enumerate(values)]
    return pd.DataFrame(rows, columns=["method", "seed", "score"])


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        ([60, 70, 80], [64.9, 75, 85.1], "It is better"),  # Pairing sees through the spread.
        ([70, 70, 70], [71, 75, 79], "may be chance"),
        ([70], [75], "list several seeds"),
    ],
)
def test_better_is_said_only_with_a_paired_interval(first, second, words):
    sentence = who_leads("Here", runs(first, second), "score", "%")
    assert "b reaches 75.0%, 5.0 points ahead of a" in sentence and words in sentence


@given(SEEDS)
def test_the_interval_is_scipys(seed):
    first, second = np.random.default_rng(seed).normal(size=(2, 2 + seed % 9))
    expected = ttest_rel(first, second).confidence_interval()
    assert np.allclose(paired_interval(first - second), expected)


def test_an_exported_model_that_is_not_the_leader_is_named_with_its_score():
    predictions = pd.DataFrame({"class": list("xxxy"), "predicted": list("xxyy")})
    sentence = what_is_exported("models/clda", "a", runs([64], [75]), "score", predictions)
    assert "is a's, not b: it is 11.0 points behind" in sentence
    assert re.findall(r"[\d.]+%", sentence) == ["75.0%", "83.3%", "75.0%"]


def test_a_narrow_figure_holds_its_whole_legend():
    figure, (panel,) = panels(1, 2.6, 2.7)
    for number in range(9):
        panel.plot([0, number], label=f"kernel_farfield_{number}")
    shared_legend(figure)
    figure.draw_without_rendering()
    box = figure.legends[0].get_window_extent()
    assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max)


def test_a_users_text_stays_text_in_each_format():
    table = pivot("t", "", summary(1, ["<script>|a_b", r"\input{x}%"]), ["method"], "kind", "score")
    assert "<script>" not in render_page([Section("<script>", tables=[table])], "<script>")
    assert r"| \<script\>\|a\_b | 70.0 ± 1.0 |" in table.markdown()
    assert r"\textbackslash{}input\{x\}\% & \textbf{75.0 $\pm$ 1.0}" in table.latex()


def test_equal_scores_have_no_winner():
    assert "so does b" in who_leads("Here", runs([70], [70]), "score", "%")
