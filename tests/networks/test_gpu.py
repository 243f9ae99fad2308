import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from farfield.clda.tasks import FewShot
from farfield.core.methods import find_method
from farfield.datasets.roles import Split
from farfield.datasets.shot_splits import make_shot_split
from farfield.networks.training import Runtime
from farfield.udg import pretrain
from tests.support import TINY, manifest_of, noise_images
from tests.training import (
    NETWORK_METHODS,
    PRETRAINING_METHODS,
    pretrained,
    pretraining_task,
    tiny_encoder,
)

pytestmark = pytest.mark.slow  # It trains, exports or builds many networks.
UNLABELED = pretrain.Unlabeled(noise_images(30), np.arange(30), np.arange(30) % 3)
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def make_task(line, method):
    if line == "udg":
        return pretraining_task(method, UNLABELED)
    data = FewShot.of(noise_images(160), Split(make_shot_split(manifest_of(), ("a", "b"), 1, 0)))
    return find_method("clda", method).make_task(tiny_encoder(), data, TINY, 0, Runtime())


@pytest.mark.parametrize(
    ("line", "method"),
    [("udg", m) for m in PRETRAINING_METHODS] + [("clda", m) for m in NETWORK_METHODS],
)
def test_a_step_neither_reads_a_value_on_the_host_nor_mixes_devices(line, method):
    """A meta tensor has no values, so a step that would wait for a GPU fails on it."""
    task, meta = make_task(line, method), torch.device("meta")
    task.to(meta)
    task.runtime, task.feed.device = Runtime(meta), meta
    with OneDevice():
        loss = task(4)["loss"]
        loss.backward()
        task.after_step()
    assert loss.is_meta


class OneDevice(TorchDispatchMode):
    """Fails where CUDA would: at an operation on tensors of both devices, scalars apart."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        tensors = [t for t in tree_leaves((args, kwargs)) if torch.is_tensor(t) and t.ndim]
        assert len({tensor.device for tensor in tensors}) <= 1, operation
        return operation(*args, **kwargs or {})


@needs_gpu
@pytest.mark.parametrize("compiled", ["none", "fused", "graphs"])
@pytest.mark.parametrize("method", PRETRAINING_METHODS)
def test_a_gpu_follows_the_cpu(method, compiled):
    losses = []
    for runtime in (Runtime(), Runtime(torch.device("cuda"), compiled)):
        _, log = pretrained(method, UNLABELED, runtime=runtime)
        losses.append([point["loss"] for point in log])
    assert np.allclose(*losses, rtol=0.1)
