"""DARLING's h: a small CNN that says how much an image looks like each domain."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from farfield.core.settings import Augmentation, Schedule
from farfield.datasets.roles import Labeled
from farfield.networks.classifiers import train_classifier
from farfield.networks.embedding import run_network
from farfield.networks.encoders import Architecture, Encoder, seeded, small_cnn
from farfield.networks.training import Runtime

# Colour is much of what marks a domain, so it stays as it is.
_GEOMETRY_ONLY = Augmentation(jitter=0, hue=0, grey=0)
_LARGEST_SIDE = 56  # px; a domain shows at that size, and larger images only cost time
_SCHEDULE = Schedule(steps=150, batch_size=64, learning_rate=0.005)


def domain_log_weights(
    images: np.ndarray,
    rows: np.ndarray,
    domains: np.ndarray,
    seed: int,
    runtime: Runtime,
    name: str,
) -> Tensor:
    """Train h on the domain labels, freeze it, and return log softmax h(X): (images, domains)."""
    if domains.max() == 0:
        return torch.zeros(len(rows), 1)
    step = -(-images.shape[1] // _LARGEST_SIDE)
    images = images[:, ::step, ::step]
    size = images.shape[1]
    with seeded("domain classifier", seed):
        backbone = nn.Sequential(small_cnn(size, (16, 32)), nn.AdaptiveAvgPool2d(1))
        encoder = Encoder(Architecture("farfield", "domain_cnn", size), backbone)
    classifier = train_classifier(
        encoder, images, Labeled(rows, domains), _GEOMETRY_ONLY, _SCHEDULE, seed, runtime, name
    )
    return F.log_softmax(
        torch.from_numpy(run_network(classifier, images, rows, runtime.device)), dim=1
    )
