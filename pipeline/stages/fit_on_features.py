"""With a pretrained backbone: a linear probe, `auto` and the kernel methods, on CLDA's splits."""

from functools import partial
from pathlib import Path

from farfield.core.files import atomic_folder
from farfield.core.tables import write_table
from farfield.experiments.exporting import describe_methods
from farfield.experiments.plans import Run, read_plan
from pipeline import chosen, paths
from pipeline.params import Params
from pipeline.runner import run_stage


def fit_runs(params: Params, names: list[str], runs: list[Run], folder: Path) -> None:
    # A backbone from scratch leaves nothing to do here, and need not wait for torch.
    from farfield.networks.devices import choose_device
    from farfield.networks.training import Runtime
    from pipeline import few_shot_fitting
    from pipeline.compute import run_on_cores

    fit = partial(few_shot_fitting.fit_run, params, chosen.on_backbone_features, names)
    runtime = Runtime(choose_device(params.device))
    jobs = [partial(fit, run, runtime, folder) for run in runs]
    few_shot_fitting.write_tables(folder, run_on_cores(jobs, params))


def main(params: Params) -> None:
    pretrained = (paths.BACKBONES / "clda" / paths.BACKBONE_WEIGHTS).exists()
    runs = read_plan(paths.CLDA_SPLITS).runs if pretrained else []
    methods = chosen.on_backbone_features(params) if runs else []
    with atomic_folder(paths.CLDA_ON_FEATURES) as folder:
        if methods:
            fit_runs(params, [method.name for method in methods], runs, folder)
        write_table(folder / "methods.csv", describe_methods(methods))


if __name__ == "__main__":
    run_stage(main)
