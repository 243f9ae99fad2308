import numpy as np
import pytest
import torch

from pipeline.clda import adapt
from pipeline.clda.tasks import FewShot
from pipeline.core.settings import PRETRAINING_METHODS, Clda, Udg
from pipeline.datasets.roles import Split
from pipeline.datasets.shot_splits import make_shot_split
from pipeline.networks.training import Runtime
from pipeline.udg import pretrain
from tests.support import TINY, manifest_of, noise_images, tiny_encoder

UNLABELED = pretrain.Unlabeled(noise_images(30), np.arange(30), np.arange(30) % 3)
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def make_task(line, method):
    if line == "udg":
        return pretrain.make_task(method, tiny_encoder(), UNLABELED, TINY, 0.2, Udg(), 0, Runtime())
    data = FewShot.of(noise_images(160), Split(make_shot_split(manifest_of(), ("a", "b"), 1, 0)))
    return adapt.make_task(method, tiny_encoder(), data, TINY, Clda(), 0, Runtime())


@pytest.mark.parametrize(
    ("line", "method"),
    [("udg", m) for m in PRETRAINING_METHODS] + [("clda", m) for m in adapt.METHODS],
)
def test_a_step_never_reads_a_value_on_the_host(line, method):
    """A meta tensor has no values, so a step that would wait for a GPU fails on it."""
    task, meta = make_task(line, method), torch.device("meta")
    task.to(meta)
    task.runtime, task.feed.device = Runtime(meta), meta
    loss = task(4)["loss"]
    loss.backward()
    task.after_step()
    assert loss.is_meta


@needs_gpu
@pytest.mark.parametrize("compiled", ["none", "fused", "graphs"])
@pytest.mark.parametrize("method", PRETRAINING_METHODS)
def test_a_gpu_follows_the_cpu(method, compiled):
    losses = []
    for runtime in (Runtime(), Runtime(torch.device("cuda"), compiled)):
        _, log = pretrain.pretrain(method, tiny_encoder(), UNLABELED, TINY, 0.2, Udg(), 0, runtime)
        losses.append([point["loss"] for point in log])
    assert np.allclose(*losses, rtol=0.1)
