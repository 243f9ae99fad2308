"""The report of a small made-up comparison, as a reader sees it."""

import io
import re
from itertools import product

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import farfield
from farfield.core.figures import STYLE
from farfield.report.page import describe_run, render_page
from farfield.report.sections import udg_section
from farfield.udg.summary import summarise
from tests.adaptation.browsers import chromium
from tests.support import manifest_of

# Right answers of 100, by the percent of the labels.
RIGHT = {
    "hog": {1: 70, 5: 60, 10: 60, 100: 60},
    "erm": {1: 50, 5: 60, 10: 60, 100: 95},
    "darling_matched": {1: 60, 5: 80, 10: 85, 100: 90},
    "farfield": {1: 60, 5: 80, 10: 85, 100: 90},
}


@pytest.fixture(scope="module")
def section():
    rows = [
        {"setting": setting, "method": method, "fraction": percent, "right": right + draw}
        | {"test_domain": domain, "class": name, "draw": draw}
        | {"evaluation": "finetune" if method == "erm" else "linear"}
        for setting, method, domain, name, draw in product(
            ("all_correlated", "uncorrelated"), RIGHT, "cd", "wx", (0, 1)
        )
        for percent, right in RIGHT[method].items()
    ]
    same = {"backbone": "small_cnn (scratch)", "held_out": "c", "seed": 0}
    scores = pd.DataFrame(rows).assign(**same, images=100, labels=10, chance=50)
    manifest = manifest_of()
    splits = {"all_correlated": manifest.assign(role="test", row=manifest.index)}
    with mpl.rc_context(STYLE):
        return udg_section("parts", summarise(scores), manifest, splits, {})


def test_the_wins_and_ties_add_up_to_the_comparisons(section):
    assert "compared 8 times" in section.notes[0]
    alone, tied = section.notes[0].partition("Best alone: ")[2].split(" Tied for best")
    assert alone == "hog in 2; erm in 2." and tied.endswith(": darling_matched and farfield in 4.")


def test_a_method_without_a_probe_stands_in_no_table_of_probes(section):
    tables = {table.name: table for table in section.tables + section.details}
    with_erm = {name for name in tables if "| erm | small" in tables[name].markdown()}
    assert with_erm == {
        "udg_whole_network",
        "udg_all_correlated_finetune",
        "udg_uncorrelated_finetune",
    }
    assert not any("probe" in tables[name].caption for name in with_erm)
    assert "probe" in tables["udg"].caption and "probe" in tables["udg_uncorrelated"].caption


@pytest.mark.slow
@pytest.mark.xdist_group("browser")
def test_a_phone_a_dark_screen_and_paper_get_the_whole_report(section):
    html = render_page([section], describe_run("quick", farfield.Recipe(), 0.2, [0]))
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 320, "height": 640}, color_scheme="dark")
        page.set_content(html)

        def brightness():
            return np.asarray(Image.open(io.BytesIO(page.screenshot())).convert("L")).mean()

        def cut_off():
            parts = page.locator("html, .table")
            return parts.evaluate_all(
                "all => all.filter(e => e.scrollWidth > e.clientWidth).length"
            )

        text = page.inner_text("body")
        assert "small_cnn, trained from scratch" in text and "25.0 points over" in text
        assert not re.search(r"\b(Line|cells?|Recipe)\b", text)
        page.click("summary")
        assert brightness() < 100 and not cut_off()
        page.click("summary")
        page.set_viewport_size({"width": 700, "height": 1000})
        page.emulate_media(media="print")
        assert brightness() > 200 and not cut_off()
        assert page.locator("details table").last.evaluate("table => table.checkVisibility()")
