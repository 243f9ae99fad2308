"""Fetch the backbone that a line starts from. A pretrained one's features are computed once."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from farfield.core.files import (
    atomic_folder,
    fingerprint,
    read_json,
    user_cache,
    write_array,
    write_json,
)
from farfield.core.parallel import cluster, core_count
from farfield.core.tables import read_table
from farfield.features.joined import views_featurizer
from farfield.networks.backbones import fetch_encoder
from farfield.networks.devices import choose_device
from farfield.networks.embedding import run_network
from farfield.networks.encoders import Encoder, save_encoder
from farfield.networks.kept_features import embed_pictures
from farfield.networks.kept_tokens import KEPT_VIEW, keep_tokens, with_trained_blocks
from pipeline import paths
from pipeline.backbones import Backbone
from pipeline.params import Params
from pipeline.runner import run_stage
from pipeline.users_files import located


def store_views(
    params: Params, stored: Backbone, encoder: Encoder, images: np.ndarray, device: torch.device
) -> list[tuple[str, float]]:
    """Save the networks and the images' views. Return the views' names and weights, in order."""
    second = params.chosen_recipe.second_backbone
    featurizer = views_featurizer(encoder, second and located(second)[0])
    save_encoder(stored.weights, encoder)
    if featurizer.second:
        save_encoder(stored.second_weights, featurizer.second)
    with cluster(params.compute.workers, params.compute.scheduler):
        views, _ = featurizer.views(list(np.asarray(images)), device)
    for number, name in enumerate(featurizer.weights):
        write_array(stored.view(number), views[name])
    return list(featurizer.weights.items())


def main(params: Params, line: str) -> None:
    recipe, images = params.chosen_recipe, np.load(paths.PIXELS, mmap_mode="r")
    name, weights = recipe.backbone_for(line)
    (model, model_files), (state, _) = located(name), located(weights)
    torch.set_num_threads(core_count(params.compute.workers))
    with atomic_folder(paths.BACKBONES / line) as folder:
        about: dict[str, object] = {"name": Path(name).name if model_files else name}
        about["preprocessor"] = read_json(paths.PREPROCESSOR)
        if len(images):
            device, encoder = (
                choose_device(params.device),
                fetch_encoder(model, state, recipe.image_size),
            )
            about["architecture"] = asdict(encoder.architecture)
            encoder = with_trained_blocks(encoder, recipe.trained_blocks)
            if encoder.architecture.pretrained and recipe.views:
                about["views"] = store_views(params, Backbone(folder), encoder, images, device)
            elif encoder.architecture.pretrained:
                save_encoder(Backbone(folder).weights, encoder)
                if recipe.trained_blocks:
                    view, file = KEPT_VIEW[line], Backbone(folder).tokens
                    tokens = keep_tokens(file, encoder, images, view, recipe.augment, device)
                    features = run_network(encoder, tokens, None, device)
                    del tokens  # Windows can't rename a folder that holds a mapped file.
                else:
                    digests = read_table(paths.IMAGE_MANIFEST)["sha256"]
                    contents = [fingerprint(each, about["preprocessor"]) for each in digests]
                    with cluster(params.compute.workers, params.compute.scheduler):
                        features, _ = embed_pictures(
                            encoder, list(np.asarray(images)), device, user_cache(), contents
                        )
                write_array(folder / "features.npy", features)
        write_json(folder / "backbone.json", about)


if __name__ == "__main__":
    run_stage(main)
