"""No way of labeling bends a stated figure, and the summary says each one plainly."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.stats import binomtest

import farfield
from farfield.cli import main
from tests.support import BEE, seed_of, shifted_clusters

pytestmark = pytest.mark.slow  # It repeats many random draws.
SOURCE, TARGET, TRUTH = shifted_clusters(noise=0.45, sizes=(300, 100, 100, 100), shift=0.5)


def answered(asked, truth=TRUTH):
    return asked.assign(**{"class": truth[asked["row"]]})


def on_the_page(result, folder):
    """The texts that index.html shows beside the summary."""
    result.save(folder)
    page = (folder / "index.html").read_text("utf-8")
    return json.JSONDecoder().raw_decode(page, re.search(r'"state": ?(?=\{)', page).end())[0]


def wilson(right, count):
    return binomtest(int(right), count).proportion_ci(method="wilson")


def two_classes(seed, noise, count=600):
    truth = np.array(["good", "cracked"])[np.arange(count) % 2]
    points = np.random.default_rng(seed).normal(0, noise, (count, 3))
    return np.c_[points[:, 0] + (truth == "good") - 0.5, points[:, 1:], np.full(count, 3)], truth


def on_two_classes(noise, count, seed=0, **goals):
    (target, truth), rows = two_classes(seed + 1, noise), range(count)
    labels = pd.DataFrame({"row": rows, "class": truth[rows], "purpose": "sample"})
    return farfield.adapt(two_classes(0, noise), target, labels, **goals)


@pytest.mark.parametrize("how", ["emptied", "deleted"])
def test_skipped_samples_count_against_the_interval_and_are_asked_again(how, tmp_path):
    first = farfield.adapt(SOURCE, TARGET)
    whole = answered(first.to_label(0, check=100))
    wrong = first.predictions["class"].to_numpy()[whole["row"]] != whole["class"].to_numpy()
    hard = wrong & (np.arange(100) < 95)
    given = whole[~hard] if how == "deleted" else whole.assign(**{"class": whole["class"][~hard]})
    result = farfield.adapt(SOURCE, TARGET, given)
    assert hard.sum() > 10 and result.accuracy.count == 100 - hard.sum()
    assert result.accuracy.low == pytest.approx(wilson((~wrong).sum(), 100).low)
    assert result.accuracy.high == pytest.approx(wilson((~wrong | hard).sum(), 100).high)
    assert f"skipped or left out: {hard.sum()}." in repr(result) and not result.calibrated
    assert "it sorts between" in on_the_page(result, tmp_path / "page")["findings"][0]
    honest = farfield.adapt(SOURCE, TARGET, whole)
    assert (result.per_class["recall_low"] <= honest.per_class["recall_low"] + 1e-9).all()

    result.save(out := tmp_path / "result", count=0)
    again = pd.read_csv(out / "to_label.csv")[: hard.sum()]
    assert set(again["row"]) == set(whole["row"][hard])
    mended = farfield.adapt(SOURCE, TARGET, answered(again), earlier=out)
    assert mended.accuracy == honest.accuracy and "skipped" not in repr(mended)


def test_an_unfinished_table_and_a_users_own_sample_have_no_skipped_samples():
    asked = answered(farfield.adapt(SOURCE, TARGET).to_label(sample=60))
    tables = [asked[:40]]
    for count in (10, 100, 500):
        rows = np.random.default_rng(count).permutation(600)[:count]
        tables.append(answered(pd.DataFrame({"row": rows, "purpose": "check"})))
    assert not any("skipped" in repr(farfield.adapt(SOURCE, TARGET, each)) for each in tables)


def test_the_draw_follows_the_content_and_the_seed():
    def drawn(target, seed=0):
        return farfield.adapt(SOURCE, target, seed=seed).to_label(0, sample=20)["row"].to_numpy()

    assert (drawn(TARGET) == 599 - drawn(TARGET[::-1])).all()
    assert len(np.intersect1d(drawn(TARGET), drawn(TARGET, 1))) < 5
    half_alike = np.r_[TARGET[:300], TARGET[[300] * 300]]
    assert 4 <= (drawn(half_alike) >= 300).sum() <= 16


def test_labels_that_an_earlier_release_drew_by_row_number_count_as_they_did():
    order = np.random.default_rng(seed_of("check\x000")).permutation(600)  # as that release drew
    chosen = np.arange(0, 600, 3)
    sample = order[~np.isin(order, chosen)][:60]
    purposes = ["train"] * 200 + ["sample"] * 60
    labels = answered(pd.DataFrame({"row": np.r_[chosen, sample], "purpose": purposes}))
    reach = order.tolist().index(sample[-1]) + 1
    # The chosen rows that the draw passed over measure too, and no others.
    beyond = np.isin(order[reach:], chosen).argmin()
    assert 60 < reach <= farfield.adapt(SOURCE, TARGET, labels).accuracy.count <= reach + beyond


def test_all_unmarked_answers_together_reach_the_accuracy_on_a_hard_target():
    fresh, truth = two_classes(99, 0.5, 4000)
    right = []
    for seed in range(30):
        table = on_two_classes(0.5, 80, seed, accuracy=0.95).model.predict(fresh)
        right += (table["class"] == truth)[~table["review"]].tolist()
    assert np.mean(right) >= 0.95 and len(right) > 4000
    assert on_two_classes(0.2, 80, accuracy=0.95).predictions["review"].mean() < 0.06


def test_two_recalls_that_conflict_hold_with_the_marked_samples(tmp_path):
    (fresh, truth), goals, found = two_classes(99, 0.7, 2000), "good=0.9,cracked=0.9", []
    for seed in range(8):
        (result := on_two_classes(0.7, 120, seed, recall=goals)).model.save(tmp_path / "model")
        table = farfield.load(tmp_path / "model").predict(fresh)
        found.append(((table["class"] == truth) | table["review"]).groupby(truth).mean())
        assert "can't meet both recalls" in repr(result) and table["review"].mean() < 0.7
    assert np.mean(found, 0).min() >= 0.88
    assert "both recalls" not in repr(on_two_classes(0.1, 200, recall=goals))


def test_the_summary_counts_the_answers_the_misses_and_the_false_alarms(tmp_path):
    result = on_two_classes(0.5, 300, recall="cracked=0.8")
    said, answers = repr(result), result.predictions["class"]
    assert all(
        f"{count} as {name!r}" in result.summary[1]
        for name, count in answers.value_counts().items()
    )
    likely, passed, most = map(
        int, re.search(r"missed about (\d+) among the (\d+).*?(\d+)", said).groups()
    )
    missed = ((answers == "good") & (two_classes(1, 0.5)[1] == "cracked")).sum()
    assert passed == (answers == "good").sum() and abs(likely - missed) < 15 and missed <= most
    assert re.search(r"false alarms: \d+% of the other samples \(between \d+% and \d+%\)", said)
    plain = " ".join(on_the_page(result, tmp_path)["findings"])
    recall = 100 * result.per_class.set_index("class")["recall"]["cracked"]
    assert f"Of 100 'cracked' samples it finds about {recall:.0f}." in plain
    assert not re.search("recall|source|target|calibrated|interval", plain, re.IGNORECASE)


def test_small_counts_stand_as_counts_and_a_class_that_is_never_given_is_named():
    result = on_two_classes(0.1, 8)
    assert "sorts 8 of 8 samples correctly" in repr(result) and "is 100%" not in repr(result)
    source = two_classes(0, 0.1)
    only_good = farfield.adapt(source, source[0][::2] + 0.01, shares="good=0.999")
    assert "It never answers 'cracked'." in only_good.summary


@pytest.mark.parametrize(
    ("count", "recall", "goals", "advice"),
    [
        (8, "cracked=0.9", ["cracked: 4 of 9 random labels"], "Go on"),
        (18, "cracked=0.9", ["cracked: enough labels"], "You can stop: each goal"),
        (100, None, [], "You can stop: the accuracy is known"),
        (8, None, [], "The accuracy may be as low"),
    ],
)
def test_the_way_to_a_goal_is_shown_and_the_advice_says_when_to_stop(
    count, recall, goals, advice, tmp_path
):
    page = on_the_page(on_two_classes(0.1, count, recall=recall), tmp_path)
    assert [goal["text"] for goal in page["goals"]] == goals
    assert page["advice"].startswith(advice)


def test_resized_source_images_measure_nothing_and_set_no_threshold(folders):
    sources, own = (sorted(folder.rglob("*.png")) for folder in folders)
    copies = [Image.open(file).resize((96, 96)) for file in sources[::5]]
    classes = [file.parent.name for file in sources[::5]] + ["=ant", BEE, "dög"] * 2
    labels = pd.DataFrame({"row": range(len(classes)), "class": classes, "purpose": "sample"})
    target = copies + [Image.open(file) for file in own]
    result = farfield.adapt(folders[0], target, labels, backbone="hog", accuracy=0.95)
    assert result.accuracy.count == 6 and "13 more sample labels" in repr(result)
    assert f"don't count: {len(copies)}. The model has learned from copies" in repr(result)


def test_identical_samples_with_different_labels_are_named():
    target = np.r_[TARGET, TARGET[:2]]
    result = farfield.adapt(SOURCE, target, {0: "a", 600: "b", 1: "a", 601: "a"})
    assert "Identical samples have different labels: row 0 = row 600." in repr(result)


def test_names_that_the_backbone_cannot_read_stop_all_but_a_start_for_labeling(
    folders, tmp_path, capsys
):
    with pytest.raises(farfield.FarfieldError, match="hog reads no text.*--sample 30"):
        farfield.adapt(None, folders[1], classes="a,b", backbone="hog")
    assert "mean nothing" in repr(
        farfield.adapt(None, folders[1], {}, classes="a,b", backbone="hog")
    )
    command = [
        "adapt",
        str(folders[1]),
        "--classes",
        "a,b",
        "--backbone",
        "hog",
        "--out",
        str(tmp_path / "out"),
    ]
    with pytest.raises(SystemExit):
        main(command)
    assert not (tmp_path / "out").exists()
    main([*command, "--sample", "30"])
    assert (
        "hog reads no text" in capsys.readouterr().out and (tmp_path / "out/to_label.csv").exists()
    )
