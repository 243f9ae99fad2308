"""What the default model makes of class shares, and of labels that surprise it."""

import numpy as np
import pytest

import farfield
from farfield.methods.auto import ViewRegression
from tests.support import shifted_clusters


def accuracy(source, target, truth, **options):
    return (farfield.adapt(source, target, **options).predictions["class"] == truth).mean()


@pytest.mark.parametrize(
    "sizes", [(270, 10, 10, 10), (10, 270, 10, 10), (0, 90, 0, 0), (0, 90, 90, 0)]
)
def test_an_uneven_target_is_not_evened_out(sizes):
    problem = shifted_clusters(sizes=sizes, shift=0.4, noise=0.25)
    assert accuracy(*problem) >= accuracy(*problem, method="source_only") - 0.02


def test_one_label_of_a_class_that_the_source_lacks_is_not_outvoted():
    (source, classes), target, truth = shifted_clusters(sizes=(10, 10, 10, 200), shift=0)
    kept = classes != "d"
    problem, labels = ((source[kept], classes[kept]), target, truth), {229: "d"}
    plain = accuracy(*problem, labels=labels, method=ViewRegression(main_view=False))
    assert accuracy(*problem, labels=labels) == plain > 0.3


def test_known_shares_undo_a_shift_and_unknown_ones_are_reported():
    source, target, truth = shifted_clusters(sizes=(20, 240, 20, 20), shift=2)
    assert "far from the source's" in repr(farfield.adapt(source, target))
    told = [{"b": 0.8}, "a=5%, B=60%,c=0.05,d=0.05", {"a": 1, "b": 12, "c": 1, "d": 1}]
    assert min(accuracy(source, target, truth, shares=each) for each in told) > 0.9
    assert accuracy(source, target, truth) < 0.7
    assert "far from" not in repr(farfield.adapt(*shifted_clusters()[:2]))


def test_labels_that_contradict_the_source_win_and_are_reported():
    source, target, truth = shifted_clusters(shift=0)
    turned = np.roll(truth, 60)
    result = farfield.adapt(source, target, {row: turned[row] for row in range(0, 240, 20)})
    assert "contradict the source model" in repr(result)
    assert (result.predictions["class"] == turned).mean() > 0.9
    agreeing = farfield.adapt(source, target, {row: truth[row] for row in range(0, 240, 20)})
    assert "contradict" not in repr(agreeing)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"shares": "evn"}, "did you mean 'even'"),
        ({"shares": "a=0.5,e=0.5"}, "shares: got 'e'"),
        ({"shares": {"a": -1}}, "give a share such as"),
        ({"recall": "a"}, "write it as CLASS=0.9"),
        ({"recall": {"a": 90}}, "between 0 and 1"),
        ({"accuracy": 1}, "between 0 and 1"),
    ],
)
def test_a_wrong_setting_is_named(settings, message):
    with pytest.raises(farfield.FarfieldError, match=message):
        farfield.adapt(*shifted_clusters()[:2], **settings)
