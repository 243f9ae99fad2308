"""Draw the few labeled target clips of each pair, several times."""

import pandas as pd

from pipeline.core.tables import read_table
from pipeline.datasets.shot_splits import make_shot_split
from pipeline.stages.shared import paths
from pipeline.stages.shared.params import Params
from pipeline.stages.shared.plans import pair_runs, write_plan
from pipeline.stages.shared.runner import run_stage


def main(params: Params) -> None:
    manifest, settings = read_table(paths.CLIP_MANIFEST), params.amkl
    repeats = [
        {"seed": s, "draw": draw} for s in params.all_seeds for draw in range(settings.draws)
    ]

    def make(pair: tuple[str, str], seed: int, draw: int) -> pd.DataFrame:
        return make_shot_split(manifest, pair, settings.shots, (seed, draw))

    write_plan(paths.CLIP_SPLITS, pair_runs(manifest, settings, "amkl", repeats, make))


if __name__ == "__main__":
    run_stage(main)
