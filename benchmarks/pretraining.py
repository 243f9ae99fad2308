"""`quick` pretraining on the CPU, against lightly's MoCo, and DARLING's step against MoCo's."""

import copy
import os
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice, repeat
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn

from benchmarks.measuring import Row, best_times
from farfield.core.methods import find_method
from farfield.core.parallel import core_count
from farfield.core.settings import Recipe
from farfield.datasets.digits import render_digits
from farfield.datasets.images import read_images
from farfield.networks.backbones import fetch_encoder
from farfield.networks.encoders import PROJECTED, projection_head
from farfield.networks.training import Runtime, train
from farfield.udg.pretrain import Pretraining, Unlabeled

RECIPE, TAU, STEPS = Recipe(), 0.25, 40


def our_steps(method: str, data: Unlabeled, threads: int) -> Callable[[], None]:
    encoder = fetch_encoder(RECIPE.backbone, RECIPE.weights, RECIPE.image_size)
    task = find_method("udg", method).make_task(
        encoder, Pretraining(data, RECIPE, TAU, 0, Runtime())
    )

    def run() -> None:
        torch.set_num_threads(threads)
        train(task, RECIPE.pretrain.but(steps=STEPS), method)

    return run


class _Views(torch.utils.data.Dataset):
    def __init__(self, images: list[Image.Image], transform: Callable) -> None:
        self.images, self.transform = images, transform

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> list[torch.Tensor]:
        return self.transform(self.images[index])


def lightly_steps(images: np.ndarray, cores: int) -> Callable[[], None]:
    """The same decoded images, network, views, batch, queue and optimizer."""
    os.environ["LIGHTLY_DID_VERSION_CHECK"] = "True"  # or its import asks a server for news
    from lightly.loss import NTXentLoss
    from lightly.models.utils import update_momentum
    from lightly.transforms import MoCoV2Transform

    settings, views = RECIPE.pretrain, RECIPE.augment
    transform = MoCoV2Transform(
        input_size=RECIPE.image_size,
        min_scale=views.crop,
        gaussian_blur=views.blur,
        hf_prob=0,
        rr_prob=1,
        rr_degrees=(-views.rotation, views.rotation),
        normalize=None,
    )
    loader = torch.utils.data.DataLoader(
        _Views([Image.fromarray(image) for image in images], transform),
        settings.batch_size,
        shuffle=True,
        drop_last=True,
        num_workers=cores,
        persistent_workers=True,
    )
    encoder = fetch_encoder(RECIPE.backbone, RECIPE.weights, RECIPE.image_size)
    network = nn.Sequential(encoder, projection_head(encoder.width, settings.projector_width))
    network.to(memory_format=torch.channels_last)
    key_network = copy.deepcopy(network).requires_grad_(False)
    criterion = NTXentLoss(TAU, memory_bank_size=(settings.negatives, PROJECTED))
    optimizer = torch.optim.AdamW(network.parameters(), settings.learning_rate, fused=True)
    batches = chain.from_iterable(repeat(loader))

    def run() -> None:
        # With more threads, training and the workers fight over the cores, and the peer is slower.
        torch.set_num_threads(1)
        for query, key in islice(batches, STEPS):
            update_momentum(network, key_network, settings.key_momentum)
            optimizer.zero_grad()
            criterion(network(query), key_network(key)).backward()
            optimizer.step()

    return run


def rows() -> Iterator[Row]:
    cores, seen = core_count(), STEPS * RECIPE.pretrain.batch_size
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        render_digits(folder)
        files = sorted(folder.rglob("*.png"))
        images = read_images(files, RECIPE.image_size)[0]
        domains = np.unique([file.parts[-3] for file in files], return_inverse=True)[1]
        steps = partial(our_steps, data=Unlabeled(images, np.arange(len(images)), domains))
        ours, peer = best_times(steps("moco", threads=cores), lightly_steps(images, cores))
    yield Row("MoCo, `quick`, against lightly", "images/s", seen / ours, seen / peer, "≥ 6")
    darling, moco = best_times(steps("darling", threads=1), steps("moco", threads=1), rounds=3)
    in_ms = 1000 / STEPS
    yield Row("DARLING's step, against our MoCo's", "ms", darling * in_ms, moco * in_ms, "≤ 1.1")
