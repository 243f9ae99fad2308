"""Score the methods that pretrain nothing, and so do not depend on `tau`."""

from pipeline.core.settings import PRETRAINING_METHODS
from pipeline.stages.shared import paths
from pipeline.stages.shared.backbones import Backbone
from pipeline.stages.shared.params import Params
from pipeline.stages.shared.runner import run_stage
from pipeline.stages.shared.udg_scoring import score_methods


def main(params: Params) -> None:
    listed = dict.fromkeys([*params.udg.baselines, *params.udg.methods])
    methods: list[str] = [method for method in listed if method not in PRETRAINING_METHODS]
    if Backbone.of("udg").pretrained:
        # The encoder that no stage has trained is then not a random one.
        unfit = ("random", "erm") if params.chosen_recipe.frozen else ("random",)
        methods = ["frozen", *(method for method in methods if method not in unfit)]
    score_methods(params, methods, paths.UDG_BASELINES)


if __name__ == "__main__":
    run_stage(main)
