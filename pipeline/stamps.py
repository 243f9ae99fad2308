"""Each stage's stamp: the params, code, methods and user's files that its result depends on.

A stage has its stamp as a dep, so DVC reruns it just when one of those changes.
"""

import json
import sys
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

from farfield.core.errors import FarfieldError, check_choice
from farfield.core.files import fingerprint, write_json
from farfield.core.imports import code_digest
from farfield.core.methods import LIBRARY, Method
from farfield.core.storage import load_arrays, save_arrays
from farfield.datasets.exports import yolo_files
from pipeline import chosen, paths
from pipeline.params import Params
from pipeline.users_files import (
    digest_of_data,
    digest_of_domain,
    digest_of_paths,
    located,
    normal_folder,
)

_PAIRS = "seed seeds {0}.source {0}.target {0}.shots"
_BACKBONE = (
    "device recipe.backbone recipe.weights recipe.trained_blocks recipe.views"
    " recipe.second_backbone"
)
_TRAINING = "device recipe.frozen recipe.trained_blocks recipe.augment"
_SCORING = (
    f"{_TRAINING} recipe.supervised recipe.finetune_from udg.fractions udg.draws udg.finetune"
    " udg.finetune_draws"
)
# `recipe.` stands for the chosen recipe. A method's own settings come with the method.
KEYS = {
    "list_images": "images",
    "decode_images": "skip_unreadable recipe.image_size",
    "prepare_backbone@udg": _BACKBONE,
    "prepare_backbone@clda": f"{_BACKBONE} recipe.clda_backbone recipe.clda_weights",
    "split_udg": "images seed seeds udg.settings udg.test_domains",
    "pretrain": f"{_TRAINING} recipe.pretrain tau compute.processes compute.nodes",
    "evaluate": _SCORING,
    "evaluate_baselines": _SCORING,
    "udg": "udg.settings udg.methods udg.export recipe.finetune_from",
    "split_clda": _PAIRS.format("clda") + " clda.validation_shots clda.lists",
    "adapt": f"{_TRAINING} recipe.adapt clda.kernel_source_shots",
    "fit_on_features": "device clda.kernel_source_shots",
    "clda": "clda.export",
    "list_videos": "videos skip_unreadable",
    "split_clips": _PAIRS.format("amkl") + " amkl.draws",
    "extract_features": "video.extract",
    "embed_frames": "device video.backbone video.backbone_size",
    "fit_codebooks": "seed video.words",
    "measure_distances": "",
    "amkl": "amkl.C amkl.export video.extract video.backbone",
    "illustrate_clips": "",
    "features": "features seed seeds precomputed",
    "deploy": "deploy seed device skip_unreadable",
    "report": "tau seed seeds images videos features video.backbone recipe recipe.frozen"
    " recipe.finetune_from udg.fractions",
}


def all_stamps(params: Params) -> dict[str, dict[str, Any]]:
    stamps = _kept_stamps(params).items()
    return {stage: stamp | {"files": _users_files(params, stage)} for stage, stamp in stamps}


def refresh_stamp(params: Params, stage: str) -> None:
    """Bring one stamp up to date, so that dvc.lock says what the stage really ran with."""
    if stamp := _kept_stamps(params).get(stage):
        write_json(paths.STAMPS / f"{stage}.json", stamp | {"files": _users_files(params, stage)})


def _kept_stamps(params: Params) -> dict[str, dict[str, Any]]:
    """Importing the methods takes seconds, so it is done only when params or any code changed."""
    ours = [*sorted(LIBRARY.rglob("*.py")), *sorted(Path(__file__).parent.rglob("*.py"))]
    theirs = [(file.name, code_digest(file)) for file in sorted(paths.METHODS.glob("*.py"))]
    backbones = [
        _is_pretrained(*params.chosen_recipe.backbone_for(line)) for line in ("udg", "clda")
    ]
    key, kept = (
        fingerprint(params.model_dump(), theirs, backbones, *ours),
        paths.cache("digests") / "stamps",
    )
    with suppress(FarfieldError):  # It is missing or damaged.
        if (stored := load_arrays(kept)[1])["key"] == key:
            return json.loads(stored["stamps"])
    stages = [stage for stage in KEYS if stage not in ("pretrain", "evaluate")]
    stages += [
        f"{stage}@{name}" for stage in ("pretrain", "evaluate") for name in params.udg.methods
    ]
    methods = _methods(params)
    text = json.dumps({stage: stamp_of(params, stage, methods.get(stage, [])) for stage in stages})
    save_arrays(kept, {}, key=key, stamps=text)
    return json.loads(text)


def stamp_of(params: Params, stage: str, methods: list[Method]) -> dict[str, Any]:
    module = stage.partition("@")[0]
    values = params.model_dump()
    # Dots in `recipe.frozen` lead into the chosen recipe, and `recipe` alone is its name.
    inside = values | {"recipe": values["recipes"][params.recipe]}
    keys = KEYS.get(stage, KEYS.get(module, "")).split()
    if module == "prepare_backbone" and params.chosen_recipe.trained_blocks:
        keys.append("recipe.augment")  # It keeps the tokens of augmented views.
    return {
        "params": {
            k: values.get(k) if k in values else reduce(dict.__getitem__, k.split("."), inside)
            for k in keys
        },
        "code": code_digest(Path(__file__).with_name("stages") / f"{module}.py"),
        "methods": {method.name: _describe(method) for method in methods},
    }


def _describe(method: Method) -> dict[str, Any]:
    file = Path(str(sys.modules[type(method).__module__].__file__))
    return {
        "code": code_digest(file),
        "settings": method.settings.model_dump(mode="json"),
        "conditions": method.conditions and method.conditions.model_dump(),
    }


def _methods(params: Params) -> dict[str, list[Method]]:
    pretrained = {
        line: _is_pretrained(*params.chosen_recipe.backbone_for(line)) for line in ("udg", "clda")
    }
    kernels = chosen.kernels(params)
    on_features = chosen.on_backbone_features(params) if pretrained["clda"] else []
    baselines = chosen.udg_baselines(params, pretrained["udg"])
    # An export that can't be met is refused now, and not after the training.
    pretraining = [
        name for name in params.udg.methods if chosen.method(params, "udg", name).pretrains
    ]
    check_choice(
        "udg.export", params.udg.export, ["auto", *pretraining, *(m.name for m in baselines)]
    )
    few_shot = chosen.few_shot(params)
    check_choice(
        "clda.export", params.clda.export, ["auto", *(m.name for m in few_shot + on_features)]
    )
    return {
        f"{stage}@{name}": [chosen.method(params, "udg", name)]
        for stage in ("pretrain", "evaluate")
        for name in params.udg.methods
    } | {
        "evaluate_baselines": baselines,
        "adapt": few_shot,
        "fit_on_features": on_features,
        "deploy": [chosen.to_deploy(params)],
        "amkl": kernels if params.videos != "none" else [],
        "features": kernels if params.features != "none" else [],
    }


def _is_pretrained(backbone: str, weights: str) -> bool:
    return weights != "scratch" or paths.users_path(backbone).is_file()


def _users_files(params: Params, stage: str) -> str | None:
    def of_models(key: str, *names: str | None) -> str:
        return digest_of_paths(key, [file for name in names if name for file in located(name)[1]])

    recipe = params.chosen_recipe
    match stage:
        case "list_images" | "list_videos" | "features":
            return digest_of_data(params, stage.removeprefix("list_"))
        case "split_clda":
            lists = [paths.users_path(name) for _, name in params.clda.lists if name]
            return digest_of_paths("clda.lists", lists)
        case "prepare_backbone@udg":
            return of_models("backbone", *recipe.backbone_for("udg"), recipe.second_backbone)
        case "prepare_backbone@clda":
            return of_models("clda_backbone", *recipe.backbone_for("clda"), recipe.second_backbone)
        case "embed_frames":
            return of_models("video.backbone", params.video.backbone)
        case "report":
            return fingerprint(LIBRARY / "report" / "templates" / "index.html")
        case "deploy":
            own = params.deploy
            table = own.classes if isinstance(own.classes, str) else None
            small = own.distill if isinstance(own.distill, str) else None
            labels = [paths.users_path(own.labels)] if own.labels else []
            labels += yolo_files(labels[0]) if labels else []
            return fingerprint(
                [digest_of_domain(f"deploy.source {n}", name) for n, name in enumerate(own.source)],
                digest_of_domain("deploy.target", own.target),
                digest_of_domain("deploy.normal", own.normal if normal_folder(params) else None),
                digest_of_paths("deploy.labels", labels),
                of_models("deploy.backbone", own.backbone, own.weights, own.teacher, table, small),
                LIBRARY / "adaptation" / "templates",
            )
    return None
