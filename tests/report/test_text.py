import base64
import re

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from scipy.stats import ttest_rel

from farfield.core.figures import STYLE, panel_urls, panels, shared_legend
from farfield.report.exports import models_table
from farfield.report.image_figures import confusions
from farfield.report.page import render_page
from farfield.report.sections import Section
from farfield.report.tables import pivot
from farfield.report.verdicts import paired_interval, who_leads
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
    lead = who_leads(runs(first, second), "score", "%")
    assert (lead.leader, lead.margin) == (
        "b, 75.0%",
        "5.0 points over a",
    ) and words in lead.certainty


@given(SEEDS)
def test_the_interval_is_scipys(seed):
    first, second = np.random.default_rng(seed).normal(size=(2, 2 + seed % 9))
    expected = ttest_rel(first, second).confidence_interval()
    assert np.allclose(paired_interval(first - second), expected)


def test_an_exported_model_has_its_own_scores():
    predictions = pd.DataFrame({"class": list("xxxy"), "predicted": list("xxyy")})
    assert "| m | 4 | 75.0% | 83.3% | 75.0% |" in models_table({"m": predictions}).markdown()


def test_each_panel_fits_a_phone_with_its_whole_title():
    table = pd.DataFrame({"class": ["horse", "giraffe"], "predicted": ["horse"] * 2})
    titles = ["models/udg (darling_matched)", "models/clda (kernel_farfield)", "models/amkl (fr)"]
    with mpl.rc_context(STYLE):
        figure = confusions(dict.fromkeys(titles, table))
        pictures = [base64.b64decode(url.partition(",")[2]).decode() for url in panel_urls(figure)]
    assert [picture.count("models/") for picture in pictures] == [1, 1, 1]
    for picture, panel in zip(pictures, figure.axes, strict=True):
        points = float(re.search(r'width="([\d.]+)pt"', picture)[1])
        assert panel.title.get_window_extent().width / figure.dpi < points / 72 < 3.75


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
    assert who_leads(runs([70], [70]), "score", "%").margin == "level with b"
    three = pd.concat([runs([70], [70]), runs([60], []).assign(method="c")])
    lead = who_leads(three, "score", "%")
    assert (lead.leader, lead.margin) == ("a, 70.0%, tied with b", "10.0 points over c")
