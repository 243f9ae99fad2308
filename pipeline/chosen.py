"""The methods that params.yaml chooses for each stage, with their settings."""

from typing import Any

from farfield.core.methods import find_method
from pipeline import paths
from pipeline.params import Params

_UNLABELED = ("source_only", "centring", "coral", "linear_ot", "subspace", "self_training", "auto")


def method(params: Params, line: str, name: str) -> Any:
    return find_method(line, name, params.model_dump(), paths.METHODS)


def udg_baselines(params: Params, pretrained: bool) -> list:
    """The listed methods that pretrain nothing, and that make sense on this backbone."""
    names = dict.fromkeys(["frozen", *params.udg.baselines, *params.udg.methods])
    listed = [method(params, "udg", name) for name in names]
    frozen = params.chosen_recipe.frozen
    return [each for each in listed if not each.pretrains and each.runs_on(pretrained, frozen)]


def few_shot(params: Params) -> list:
    """With no target labels: all built-in methods that need none, and any such listed one."""
    listed = [method(params, "clda", name) for name in params.clda.methods]
    if params.chosen_recipe.frozen:  # On features, a matched method would repeat its plain row.
        listed = [m for m in listed if not (m.matched and type(m).name in params.clda.methods)]
    if params.clda.shots or params.clda.lists.labeled:
        return listed
    own = [each for each in listed if not each.needs_target_labels and each.name not in _UNLABELED]
    return [*(method(params, "clda", name) for name in _UNLABELED), *own]


def kernels(params: Params) -> list:
    return [method(params, "amkl", name) for name in params.amkl.methods]


def on_backbone_features(params: Params) -> list:
    """What a pretrained backbone adds to the table: a probe, `auto` and the kernel methods."""
    if not (params.clda.shots or params.clda.lists.labeled):
        return []
    added = kernels(params)
    for each in added:
        each.name = f"kernel_{each.name}"
    added = [method(params, "clda", "probe"), method(params, "clda", "auto"), *added]
    return [each for each in added if each.name not in params.clda.methods]


def to_deploy(params: Params) -> Any:
    return method(params, "clda", params.deploy.method)
