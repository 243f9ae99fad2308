"""Each method that has a file runs on a tiny set, is exported, and is opened again."""

import numpy as np
import pytest
from PIL import Image
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

import farfield
from farfield.core.methods import find_method, method_files
from farfield.core.settings import Conditions, UdgIdeas
from farfield.datasets.roles import Split
from farfield.datasets.shot_splits import make_shot_split
from farfield.experiments.few_shot import fit_and_score
from farfield.features.pixels import Images
from farfield.networks.encoders import save_encoder
from tests import seams
from tests.support import TINY, manifest_of, stripes
from tests.training import same_weights, tiny_encoder

pytestmark = pytest.mark.slow  # It trains, exports or builds many networks.
MANIFEST = manifest_of("abc", "xy", 12)
CLASSES, DOMAINS = MANIFEST["class"].to_numpy(), MANIFEST["domain"].to_numpy()
RNG = np.random.default_rng(0)
IMAGES = np.stack([stripes("xy".index(name), RNG) for name in CLASSES])
UDG = {"udg": {"settings": "all_correlated", "fractions": 100}}
FEW_SHOT = sorted({file.stem for file in method_files("clda").values()})


def reopened_accuracy(model, rows, folder):
    files = [folder / f"{row}.png" for row in rows]
    for row, file in zip(rows, files, strict=True):
        Image.fromarray(IMAGES[row]).save(file)
    model.save(folder / "model.safetensors")
    found, expected = farfield.load(folder).predict(files), model.predict(files)
    assert np.allclose(found.filter(like="score"), expected.filter(like="score"), atol=1e-5)
    return 100 * (found["class"] == CLASSES[rows]).mean()


@pytest.mark.parametrize("name", FEW_SHOT)
def test_a_few_shot_methods_model_has_the_score_in_its_table(name, tmp_path):
    found = farfield.compare(IMAGES, CLASSES, DOMAINS, [name], source="a", target="b", recipe=TINY)
    test = Split(make_shot_split(MANIFEST, ("a", "b"), 3, 0)).rows("test")
    assert reopened_accuracy(found.model(name), test, tmp_path) == found.scores["accuracy"].item()
    assert find_method("clda", name).summary


@pytest.mark.parametrize("name", [name for name in method_files("udg") if name != "farfield"])
def test_a_udg_methods_model_has_the_score_in_its_table(name, tmp_path, monkeypatch):
    seams.shorten_domain_classifier(monkeypatch)
    save_encoder(tmp_path / "backbone", tiny_encoder())
    recipe = TINY.but(backbone=str(tmp_path / "backbone")) if name == "frozen" else TINY
    found = farfield.compare_unseen(IMAGES, CLASSES, DOMAINS, [name], params=UDG, recipe=recipe)
    accuracy = reopened_accuracy(found.model(name), np.flatnonzero(DOMAINS == "c"), tmp_path)
    assert accuracy == pytest.approx(found.scores["accuracy"][0])


@pytest.mark.parametrize("name", FEW_SHOT)
def test_test_labels_change_no_model(name):
    table = make_shot_split(MANIFEST, ("a", "b"), 3, 0)
    relabeled, is_test = table.copy(), table["role"] == "test"
    relabeled.loc[is_test, "class"] = table["class"][is_test].to_numpy()[::-1]
    images, method = (
        Images(IMAGES, tiny_encoder().architecture, "", TINY),
        find_method("clda", name),
    )
    first, second = (
        fit_and_score([method], images, Split(t), {})[name] for t in (table, relabeled)
    )
    assert np.array_equal(first.values, second.values)


def test_features_and_their_distances_give_one_table():
    features = (
        IMAGES.reshape(len(IMAGES), -1)
        / np.linalg.norm(IMAGES.reshape(len(IMAGES), -1), axis=1)[:, None]
    )
    distances = np.linalg.norm(features[:, None] - features, axis=2)[None]
    first, second = (
        farfield.compare(samples, CLASSES, DOMAINS, ["kernel_amkl"], seeds=[0, 1]).scores
        for samples in (features, distances)
    )
    assert len(first) == 12 and np.allclose(first["map"], second["map"], atol=0.5)


@pytest.mark.parametrize(
    ("methods", "params", "message"),
    [
        (["prob"], None, "did you mean 'probe'"),
        (["clda"], {"clda": {"rho": 7}}, "clda.rho: Input should be less"),
        (["clda"], {"clda": {"alpah": 1}}, "clda.alpah: Extra"),
        (["kernel_fr"], {"methods": {"fr": {"c": 1}}}, "methods.fr.c: no such key"),
        (["probe"], {"methods": {"probe": {"c": 1}}}, "methods.probe.c: no such key"),
    ],
)
def test_a_wrong_method_or_setting_is_named(methods, params, message):
    with pytest.raises(farfield.FarfieldError, match=message):
        farfield.compare(IMAGES, CLASSES, DOMAINS, methods, params=params)


@pytest.mark.parametrize(
    ("spoil", "error"), [(True, "read-only"), (False, "bad does not give one finite")]
)
def test_a_faulty_method_neither_gets_a_score_nor_spoils_the_others(spoil, error):
    class Bad(farfield.FewShotMethod):
        name = "bad"

        def fit(self, data):
            if spoil:
                data.features[:] = 0
            return farfield.LinearProbe(np.full((2, data.features.shape[1]), np.nan), np.zeros(2))

    with pytest.raises(ValueError, match=error):
        farfield.compare(IMAGES, CLASSES, DOMAINS, [Bad()])


@pytest.mark.parametrize("name", ["moco", "darling", "random", "erm"])
def test_a_matched_method_has_our_conditions_which_any_method_can_take(name, monkeypatch):
    seams.shorten_domain_classifier(monkeypatch)

    def encoder(method, **conditions):
        params = {"udg": UDG["udg"] | {"conditions": conditions}}
        found = farfield.compare_unseen(
            IMAGES, CLASSES, DOMAINS, method, params=params, recipe=TINY
        )
        return found.model(method).encoder

    ours = UdgIdeas().model_dump(include=set(Conditions.model_fields))
    matched, published = encoder(f"{name}_matched"), encoder(name).architecture
    assert same_weights(matched, encoder(name, **ours))
    assert matched.architecture.edges and not (published.edges or published.projector)
    if name in ("moco", "darling"):
        assert matched.architecture == encoder("farfield").architecture
        assert not same_weights(matched, encoder(name, **ours | {"bend": 0, "soften": 0}))


def test_a_matched_few_shot_method_sees_what_ours_does():
    methods = ["clda", "clda_matched", "farfield"]
    found = farfield.compare(IMAGES, CLASSES, DOMAINS, methods, source="a", target="b", recipe=TINY)
    published, matched, ours = (found.model(m).encoder.architecture for m in methods)
    assert published != matched == ours
    with pytest.raises(farfield.FarfieldError, match="probe_matched: this method takes no other"):
        farfield.compare(IMAGES, CLASSES, DOMAINS, ["probe_matched"])


@pytest.mark.parametrize("estimator", [KNeighborsClassifier(3), LinearSVC()])
def test_a_users_method_may_return_any_fitted_estimator(estimator, tmp_path):
    class Mine(farfield.FewShotMethod):
        name = "mine"

        def fit(self, data):
            return estimator.fit(data.features[data.labels >= 0], data.labels[data.labels >= 0])

    found = farfield.compare(IMAGES, CLASSES, DOMAINS, [Mine()], source="a", target="b")
    assert found.scores["accuracy"].item() == 100
    assert found.model("mine").predict(IMAGES)["class"].tolist() == CLASSES.tolist()
    with pytest.raises(farfield.FarfieldError, match="can't be saved"):
        found.model("mine").save(tmp_path / "model")
