"""Run `farfield adapt` on the source, target and labels that params.yaml names."""

import logging
import os
from dataclasses import replace
from pathlib import Path

from farfield.adaptation.adapting import run_round
from farfield.adaptation.config import AdaptConfig
from farfield.adaptation.distilling import distill
from farfield.adaptation.small_folder import SideBySide, SmallFolder
from farfield.core.files import atomic_folder, write_json
from farfield.core.parallel import cluster
from farfield.datasets.inputs import open_inputs
from farfield.datasets.sources import locate
from pipeline import chosen, paths
from pipeline.params import OFF, Params
from pipeline.runner import run_stage
from pipeline.users_files import BUILT_IN, located, normal_folder

log = logging.getLogger(__name__)


def place_of(name: str) -> Path:
    if name not in BUILT_IN:
        return paths.users_path(name)
    return locate("digits", "images", paths.project(), paths.cache("sources"))[0] / Path(name).name


def main(params: Params) -> None:
    settings, metrics = params.deploy, paths.REPORTS / "deploy.json"
    workers, scheduler = params.compute.workers, params.compute.scheduler
    with atomic_folder(paths.MODELS / "deploy") as folder, cluster(workers, scheduler):
        # The built-in digits are the default source, and have nothing to do with a user's parts.
        is_unused = normal_folder(params) and set(settings.source) <= set(BUILT_IN)
        sources = [] if OFF in settings.source or is_unused else [*map(place_of, settings.source)]
        can_learn = sources or settings.classes or settings.teacher or settings.normal
        if not can_learn or settings.target in (OFF, None, ""):
            write_json(folder / "about.json", {"model": "none"})
            write_json(metrics, {"skipped": "its data is `none`"})
            return
        target: object = place_of(str(settings.target))
        if built_in := settings.target in BUILT_IN:
            # The digits lie in class folders, which a real target would not have.
            target = [os.path.relpath(str(file)) for file in open_inputs(target).items]
        labels = paths.users_path(settings.labels) if settings.labels else None
        if labels and not labels.exists():
            log.warning("%s does not exist yet: `farfield label models/deploy` makes it", labels)
        automatic = "hog" if built_in else None
        own = {
            "source": sources or None,
            "target": target,
            "method": chosen.to_deploy(params),
            "backbone": automatic if settings.backbone == "auto" else located(settings.backbone)[0],
            "teacher": settings.teacher and located(settings.teacher)[0],
            "normal": settings.normal and str(normal_folder(params) or settings.normal),
            "weights": settings.weights and paths.users_path(settings.weights),
        }
        if isinstance(settings.classes, str):
            own["classes"] = located(settings.classes)[0]
        config = AdaptConfig.of(dict(params) | dict(settings) | own)
        result = run_round(config, labels if not labels or labels.exists() else [])
        record = replace(result.record, is_stage=True, labels_file=str(labels) if labels else None)
        replace(result, record=record).save(folder)
        figures = result.metrics()
        if settings.distill:
            backbone = None if settings.distill is True else located(settings.distill)[0]
            found = SideBySide(distill(result.assessment, result.config, backbone))
            SmallFolder(folder / "small").save(found)
            figures |= found.metrics()
            log.info("%s", "\n".join(found.lines))
    write_json(metrics, figures)
    log.info("%s", result)


if __name__ == "__main__":
    run_stage(main)
