import re

import pytest
import yaml

from farfield import FarfieldError
from pipeline.params import Params, load_params, validate
from tests.support import ROOT


def test_the_defaults_in_code_are_those_of_params_yaml():
    params = load_params(ROOT / "params.yaml")
    assert params.but(recipes={"quick": params.recipes["quick"]}) == Params()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tau: abc", "tau: got 'abc'; should be a valid number"),
        ("tau: 0", "tau: got 0; should be greater than 0"),
        ("tau: .nan", "tau: got nan; should be a finite number"),
        ("tau: true", "tau: got True"),
        ("taus: 1", "taus: no such key; allowed: version, tau"),
        ("recipe: fast", "recipe: got 'fast'; allowed: quick"),
        ("udg: {methods: [simclr]}", "udg.methods: got 'simclr'; should be 'moco'"),
        ("recipes: {quick: {pretrain: {steps: -1}}}", "recipes.quick.pretrain.steps: got -1"),
        ("compute: {nodes: 2}", "compute: several nodes need `rendezvous`"),
        ("clda: {export: mme, methods: [clda]}", "clda.export: 'mme' is not among"),
        ("recipes: {quick: {views: true}}", "`views` needs `frozen: true`"),
        ("version: 2", "version: got 2"),
    ],
)
def test_a_wrong_param_gets_one_line_that_names_it(text, message):
    with pytest.raises(FarfieldError, match=re.escape(message)) as caught:
        validate(yaml.safe_load(text))
    assert "\n" not in str(caught.value)


def test_values_are_taken_as_dvc_and_people_write_them():
    params = validate(yaml.safe_load("{tau: 1e-05, videos: None, images: off, seeds: 3}"))
    assert (params.tau, params.videos, params.images, params.all_seeds) == (
        1e-5,
        "none",
        "none",
        [3],
    )


def test_an_older_project_can_name_a_recipe_that_its_file_lacks():
    current = load_params(ROOT / "params.yaml")
    older = validate({"recipe": "views", "recipes": {"quick": {}}})
    assert older.chosen_recipe == current.recipes["views"]
    assert validate({"recipe": "views", "recipes": {"views": {}}}).chosen_recipe.views is False


@pytest.mark.parametrize("release", ["1f826b1", "3f4919c", "8f0728e"])
def test_the_released_params_open(release):
    params = load_params(ROOT / "tests/released" / release / "params.yaml")
    assert (params.tau, params.amkl.max_rounds) == (0.25, 15)
    assert params.udg.bank.temperature == (0.1 if release == "8f0728e" else 0.02)
    assert list(params.recipes)[:3] == ["quick", "paper", "pretrained"]
