"""Score one method's pretrained encoders on the test domains."""

from pipeline.core.settings import PRETRAINING_METHODS
from pipeline.stages.shared import paths
from pipeline.stages.shared.params import Params
from pipeline.stages.shared.runner import run_stage
from pipeline.stages.shared.udg_scoring import score_methods


def main(params: Params, method: str) -> None:
    trained = method in PRETRAINING_METHODS and not params.chosen_recipe.frozen
    encoders = paths.UDG_ENCODERS / method
    score_methods(params, [method] if trained else [], paths.UDG_SCORES / method, encoders)


if __name__ == "__main__":
    run_stage(main)
