import numpy as np
import pytest
import torch

from farfield import FarfieldError
from farfield.core.methods import find_method
from farfield.core.settings import Udg
from farfield.datasets.roles import Split
from farfield.datasets.udg_splits import make_split
from farfield.networks import training
from farfield.networks.embedding import run_network
from farfield.networks.encoders import load_encoder, save_encoder
from farfield.networks.hog import Hog
from farfield.networks.training import Runtime, Task
from farfield.udg import domain_classifier
from farfield.udg.evaluation import FineTuning, Probing, score
from farfield.udg.pretrain import Pretraining, Unlabeled
from tests.support import TINY, manifest_of, noise_images, stripes
from tests.training import (
    PRETRAINING_METHODS,
    pretrained,
    pretraining_task,
    same_weights,
    tiny_encoder,
)

pytestmark = pytest.mark.slow  # It trains, exports or builds many networks.
DATA = Unlabeled(noise_images(30), np.arange(30), np.arange(30) % 3)
every_method = pytest.mark.parametrize("method", PRETRAINING_METHODS)


@pytest.fixture(autouse=True)
def short_domain_training(monkeypatch):
    monkeypatch.setattr(domain_classifier, "_SCHEDULE", TINY.supervised.but(steps=40))


def trained(method, data=DATA, seed=0, runtime=None, recipe=TINY):
    return pretrained(method, data, recipe, seed, runtime)


@every_method
def test_a_seed_fixes_the_weights_and_they_can_be_stored(method, tmp_path):
    encoder = trained(method)[0]
    assert same_weights(encoder, trained(method)[0])
    assert not same_weights(encoder, trained(method, seed=1)[0])
    save_encoder(tmp_path / "e", encoder)
    assert np.allclose(
        run_network(load_encoder(tmp_path / "e"), DATA.images),
        run_network(encoder, DATA.images),
        atol=1e-5,
    )


@every_method
def test_training_lowers_the_loss(method):
    rng = np.random.default_rng(0)
    images = np.stack([stripes(n % 4, rng) for n in range(30)])
    recipe = TINY.but(pretrain=TINY.pretrain.but(steps=80, batch_size=16))
    _, log = trained(method, Unlabeled(images, DATA.rows, DATA.domains), recipe=recipe)
    assert np.mean([point["loss"] for point in log[-5:]]) < 0.9 * max(
        point["loss"] for point in log[:5]
    )


@every_method
@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_a_resumed_run_equals_an_unbroken_one(method, optimizer, tmp_path, monkeypatch):
    recipe = TINY.but(pretrain=TINY.pretrain.but(optimizer=optimizer))
    runtime, rate, steps = (
        Runtime(checkpoints=tmp_path, checkpoint_seconds=0),
        training.learning_rate,
        [],
    )

    def dying(schedule, step):
        if schedule is recipe.pretrain:
            steps.append(step)
            if step == 3 and steps.count(3) == 1:
                raise KeyboardInterrupt
        return rate(schedule, step)

    unbroken = trained(method, recipe=recipe)
    monkeypatch.setattr(training, "learning_rate", dying)
    with pytest.raises(KeyboardInterrupt):
        trained(method, runtime=runtime, recipe=recipe)
    encoder, log = trained(method, runtime=runtime, recipe=recipe)
    assert steps == sorted(steps) and log == unbroken[1] and same_weights(encoder, unbroken[0])


def test_ours_is_darling_under_our_conditions_unless_another_loss_is_asked_for():
    def ours(**ideas):
        run = Pretraining(DATA, TINY, 0.2, 0, Runtime())
        return find_method("udg", "farfield", {"udg": {"farfield": ideas}}).pretrain(
            tiny_encoder(), run
        )[0]

    matched = trained("darling_matched")[0]
    assert same_weights(ours(), matched)
    for ideas in ({"loss": "simclr"}, {"neighbours": 1}, {"bank": {"temperature": 0.02}}):
        assert not same_weights(ours(**ideas), matched)


@pytest.mark.parametrize(("temperature", "warnings"), [(0.02, 1), (5, 0)])
def test_a_stale_bank_is_logged_and_warned_of_once(caplog, temperature, warnings):
    recipe = TINY.but(pretrain=TINY.pretrain.but(negatives=600, learning_rate=1e-5))
    method = find_method("udg", "darling", {"udg": {"bank": {"temperature": temperature}}})
    task = method.make_task(tiny_encoder(), Pretraining(DATA, recipe, 0.2, 0, Runtime()))
    task.negatives.banks[:, 2:] *= -1  # All but 1% are left far behind.
    log = training.train(task, recipe.pretrain, "")
    assert caplog.text.count("raise udg.bank.temperature") == warnings
    assert all((log[-1][f"live_bank_{domain}"] < 5) == bool(warnings) for domain in range(3))


def test_with_one_domain_darling_is_adco():
    data = Unlabeled(DATA.images, DATA.rows, 0 * DATA.domains)
    assert same_weights(trained("darling", data)[0], trained("adco", data)[0])


@every_method
def test_a_data_set_may_be_smaller_than_the_batch_and_the_queue(method):
    encoder, _ = trained(method, Unlabeled(DATA.images, np.arange(5), np.array([0, 0, 0, 0, 1])))
    assert np.isfinite(run_network(encoder, DATA.images)).all()


def test_no_batch_is_short_and_each_epoch_has_each_image_once():
    task = Task(0, Runtime())
    stream = np.stack([task.positions("x", step, 10, 4) for step in range(5)]).reshape(2, 10)
    assert (np.sort(stream) == np.arange(10)).all() and (stream[0] != stream[1]).any()


def test_a_query_and_its_key_have_different_batchnorm_groups():
    task = pretraining_task("moco", DATA)
    draws = task.draws("x", 0, 8)

    def companions(encode):
        first = encode(np.arange(8))[0]
        swapped = [np.where(np.arange(8) == n, 20, np.arange(8)) for n in range(8)]
        return {n for n in range(1, 8) if not torch.allclose(encode(swapped[n])[0], first)}

    assert companions(lambda batch: task.encode(task.network, batch, draws)) == {1, 2, 3}
    assert companions(lambda batch: task.keys(batch, draws)) == {2, 4, 6}


def test_a_diverging_run_says_so():
    with pytest.raises(FarfieldError, match="lower the learning rate"):
        trained("moco", recipe=TINY.but(pretrain=TINY.pretrain.but(learning_rate=1e30)))


def test_the_domain_classifier_learns_the_domains():
    images = DATA.images // 2 + (120 * np.eye(3, dtype=np.uint8))[DATA.domains, None, None]
    weights = domain_classifier.domain_log_weights(
        images, DATA.rows, DATA.domains, 0, Runtime(), "h"
    )
    assert np.array_equal(weights.argmax(1), DATA.domains)


@every_method
def test_the_test_domain_changes_no_trained_weight(method):
    def learn(manifest, images):
        split = Split(make_split(manifest, "all_correlated", ["a"], 0))
        data = Unlabeled(images, split.rows("unlabeled"), split.domain_numbers("unlabeled"))
        encoder = trained(method, data)[0]
        probing = Probing(
            run_network(encoder, images), split.labeled("validation"), torch.device("cpu")
        )
        score({"linear": probing.linear}, split, Udg(fractions=[100]), 0)
        return encoder, probing.latest.weight

    manifest, images = manifest_of(), noise_images(160)
    encoder, probe = learn(manifest, images)
    manifest.loc[:39, "class"], images[:40] = list("zyxw" * 10), noise_images(40, seed=1)
    other_encoder, other_probe = learn(manifest, images)
    assert same_weights(encoder, other_encoder) and np.array_equal(probe, other_probe)


def test_hog_and_erm_carry_stripes_over_to_a_new_domain():
    manifest, rng = manifest_of(), np.random.default_rng(0)
    images = np.stack([stripes("wxyz".index(name), rng) for name in manifest["class"]])
    split = Split(make_split(manifest, "all_correlated", ["a"], 0))
    probing = Probing(run_network(Hog(), images), split.labeled("validation"), torch.device("cpu"))
    erm = FineTuning(
        tiny_encoder(), images, TINY.but(supervised=TINY.supervised.but(steps=60)), 0, Runtime(), ""
    )
    table = score(
        {"linear": probing.linear, "knn": probing.knn, "erm": erm}, split, Udg(fractions=[100]), 0
    )
    assert (table.groupby("evaluation")["right"].sum() >= 36).all()


def test_fine_tuning_takes_the_first_of_the_draws_that_the_probe_takes():
    split, seen = Split(make_split(manifest_of(), "all_correlated", ["a"], 0)), {}

    def learner(name):
        def learn(train, rows):
            seen.setdefault(name, []).append(train.rows.tolist())
            return np.zeros(len(rows), int)

        return learn

    learners = {name: learner(name) for name in ("linear", "finetune")}
    score(learners, split, Udg(fractions=[10], draws=3, finetune_draws=2), 0)
    assert len(seen["linear"]) == 3 and seen["finetune"] == seen["linear"][:2]
