"""Two real processes over gloo, against one. This file is also the program that they run."""

import sys
from pathlib import Path

import numpy as np
import pytest

from farfield.networks import ranks
from farfield.networks.devices import CPU
from farfield.networks.training import train
from farfield.udg.pretrain import Unlabeled
from tests.commands import run
from tests.support import TINY, needs_torchrun, noise_images
from tests.training import PRETRAINING_METHODS, pretraining_task

pytestmark = pytest.mark.slow  # It starts other processes.


def states():
    data = Unlabeled(noise_images(30), np.arange(30), np.arange(30) % 3)
    recipe = TINY.but(pretrain=TINY.pretrain.but(optimizer="sgd", steps=4, learning_rate=0.03))
    found = {}
    for method in PRETRAINING_METHODS:
        task = pretraining_task(method, data, recipe)
        train(task, recipe.pretrain, method)
        # Running statistics are each rank's own, as is usual without SyncBatchNorm.
        found |= {
            f"{method}.{name}": value.numpy()
            for name, value in task.state_dict().items()
            if "running_" not in name and "num_batches" not in name
        }
    return found


@needs_torchrun
def test_two_processes_train_what_one_does(tmp_path):
    launcher = (
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    )
    run(sys.executable, "-m", *launcher, __file__, tmp_path)
    first, second = (np.load(tmp_path / f"{rank}.npz") for rank in range(2))
    for name, expected in states().items():
        assert np.array_equal(first[name], second[name]), name
        assert np.allclose(first[name], expected, atol=2e-3), name


if __name__ == "__main__":
    with ranks.joined(CPU):
        np.savez(Path(sys.argv[1]) / f"{ranks.rank()}.npz", **states())
