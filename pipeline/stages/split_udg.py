"""Split the images for each UDG setting, group of test domains and seed."""

import logging
from functools import partial
from itertools import product

from pipeline.core.tables import read_table
from pipeline.datasets.manifest import labeled
from pipeline.datasets.public import TEST_GROUPS
from pipeline.datasets.udg_splits import choose_folds, make_split
from pipeline.stages.shared import paths
from pipeline.stages.shared.params import Params
from pipeline.stages.shared.plans import impossible, write_plan
from pipeline.stages.shared.runner import run_stage

log = logging.getLogger(__name__)


def main(params: Params) -> None:
    manifest, settings = read_table(paths.IMAGE_MANIFEST), params.udg.settings
    if labeled(manifest).empty:
        reason = "no image has a class" if len(manifest) else "its data is `none`"
        write_plan(paths.UDG_SPLITS, [impossible(setting, reason) for setting in settings])
        return
    folds = choose_folds(manifest, params.udg.test_domains, TEST_GROUPS.get(params.images))
    log.info("held out in turn: %s", ", ".join(map(" + ".join, folds)))
    wanted = [
        (
            f"{setting} without {' + '.join(fold)}",
            {"setting": setting, "held_out": " + ".join(fold), "seed": seed},
            partial(make_split, manifest, setting, fold, seed),
        )
        for setting, fold, seed in product(settings, folds, params.all_seeds)
    ]
    write_plan(paths.UDG_SPLITS, wanted)


if __name__ == "__main__":
    run_stage(main)
