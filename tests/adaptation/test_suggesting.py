"""Which samples are suggested, and the groups that may be of an unknown class."""

import json
import re

import numpy as np
import pytest

import farfield
from tests.support import shifted_clusters


@pytest.mark.parametrize("seed", range(3))
def test_rare_classes_are_among_the_first_suggestions(seed):
    source, target, truth = shifted_clusters(seed, (300, 300, 8, 8), noise=0.1)
    # Eight random labels hold both rare classes once in a hundred draws.
    assert set(truth[farfield.adapt(source, target).to_label(8)["row"]]) == set("abcd")


def test_suggestions_turn_to_what_has_no_labels_yet():
    source, target, truth = shifted_clusters(noise=0.1)
    labels = {row: truth[row] for row in range(0, 120, 3)}
    assert set(truth[farfield.adapt(source, target, labels).to_label(2)["row"]]) == set("cd")


def test_any_number_of_suggestions_is_given_also_among_copies():
    source, target, _ = shifted_clusters()
    asked = farfield.adapt(source, np.tile(target[::8], (12, 1))).to_label(1000)
    assert sorted(asked["row"]) == list(range(360))


def without_d(seed=0, sizes=(60, 60, 60, 20)):
    (features, classes), target, truth = shifted_clusters(seed, sizes, shift=0.5)
    return (features[classes != "d"], classes[classes != "d"]), target, truth


@pytest.mark.parametrize("sizes", [(60, 60, 60, 20), (600, 600, 600, 200)])
def test_an_unknown_class_is_named_as_a_group_and_suggested_first(sizes):
    source, target, truth = without_d(sizes=sizes)
    result = farfield.adapt(source, target)
    size = int(re.search(r"A group of (\d+)", repr(result))[1])
    assert size == pytest.approx(sizes[-1], rel=0.25)
    assert truth[result.to_label()["row"][:2]].tolist() == ["d", "d"]


@pytest.mark.parametrize("name", ["d", "a"])
def test_one_label_settles_a_group_whether_its_class_is_new_or_known(name):
    source, target, _ = without_d()
    first = farfield.adapt(source, target).to_label()["row"][0]
    assert "A group of" not in repr(farfield.adapt(source, target, {first: name}))


@pytest.mark.parametrize("sizes", [(60,) * 4, (200, 8, 8, 8), (100, 100, 0, 0), (200, 0, 0, 0)])
def test_known_classes_make_no_group_whatever_their_shares(sizes):
    source, target, _ = shifted_clusters(sizes=sizes)
    assert "A group of" not in repr(farfield.adapt(source, target))


def test_the_page_shows_the_group_first_under_unfamiliar(tmp_path):
    source, target, truth = without_d()
    farfield.adapt(source, target).save(tmp_path)
    page = (tmp_path / "index.html").read_text("utf-8")
    items = json.JSONDecoder().raw_decode(page, re.search(r'"unfamiliar": ?(?=\[)', page).end())[0]
    marked = [item["row"] for item in items if item.get("grouped")]
    assert len(marked) >= 10 and (truth[marked] == "d").mean() > 0.85
    assert marked == [item["row"] for item in items[: len(marked)]]
