"""Refuse a wrong params.yaml before any work, and write the stamps that other stages depend on."""

from farfield.core.files import remove_partials, write_json
from pipeline import paths
from pipeline.params import Params
from pipeline.runner import run_stage
from pipeline.stamps import all_stamps
from pipeline.unrun import lock_unrun_stages
from pipeline.users_files import stage_outputs


def main(params: Params) -> None:
    stamps = all_stamps(params)
    for stage, stamp in stamps.items():
        write_json(paths.STAMPS / f"{stage}.json", stamp)
    lock_unrun_stages(stamps)
    outputs = stage_outputs()
    caches = [paths.cache(""), *paths.cache("").glob("*"), *paths.cache("checkpoints").glob("*")]
    for folder in {*outputs, *(out.parent for out in outputs), paths.PLOTS, *caches}:
        remove_partials(folder)


if __name__ == "__main__":
    run_stage(main)
