"""The parts that the direct tests of networks, losses and solvers are built from."""

import numpy as np
import torch
import torch.nn.functional as F

from farfield.core.methods import OURS, find_method, method_files
from farfield.methods.bases.kernel import KernelMethod
from farfield.methods.bases.network import NetworkMethod
from farfield.networks.backbones import fetch_encoder
from farfield.networks.encoders import weights_of
from farfield.networks.training import Runtime
from farfield.udg.pretrain import Pretraining, PretrainingMethod
from tests.support import TINY, seeded


def tiny_encoder(seed=0):
    with seeded(seed):
        return fetch_encoder("small_cnn", "scratch", 16)


def same_weights(first, second):
    first, second = weights_of(first), weights_of(second)
    return first.keys() == second.keys() and all(np.array_equal(first[k], second[k]) for k in first)


def unit(*shape, seed):
    generator = torch.Generator().manual_seed(seed)
    return F.normalize(torch.randn(*shape, generator=generator, dtype=torch.float64), dim=-1)


def names_of(line, kind):
    """The line's methods of one kind, once each. Ours stands as `farfield`."""
    names = [name for name in method_files(line) if name != OURS[line]]
    return [name for name in names if isinstance(find_method(line, name), kind)]


def pretraining_task(method, data, recipe=TINY):
    run = Pretraining(data, recipe, 0.2, 0, Runtime())
    return find_method("udg", method).make_task(tiny_encoder(), run)


def pretrained(method, data, recipe=TINY, seed=0, runtime=None):
    run = Pretraining(data, recipe, 0.2, seed, runtime or Runtime())
    return find_method("udg", method).pretrain(tiny_encoder(), run)


PRETRAINING_METHODS = names_of("udg", PretrainingMethod)
NETWORK_METHODS = names_of("clda", NetworkMethod)
KERNEL_METHODS = names_of("amkl", KernelMethod)
