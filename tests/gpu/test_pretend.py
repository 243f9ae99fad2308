"""The pretend GPU refuses what CUDA refuses, and allows what CUDA allows."""

import copy
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn

from tests.gpu.pretend import GPU, is_on_gpu, pretend_gpu


def on_gpu(*shape):
    return torch.ones(shape, device="cuda")


def places():
    return torch.tensor([0, 1])


def in_a_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


def gradient():
    layer = nn.Linear(2, 2).cuda()
    layer(on_gpu(2)).sum().backward()
    return layer.weight.grad


FAULTS = {
    "a sum": lambda: on_gpu(2) + torch.ones(2),
    "a sum with one value": lambda: on_gpu(2) + torch.ones(1),
    "a sum with a number on the GPU": lambda: on_gpu() + torch.ones(2),
    "a sum into a number on the CPU": lambda: torch.ones(()).add_(on_gpu()),
    "a list": lambda: torch.cat([on_gpu(2), torch.ones(2)]),
    "a list of numbers": lambda: torch.stack([on_gpu(), torch.ones(())]),
    "a keyword": lambda: torch.add(torch.ones(2), other=on_gpu(2)),
    "a view": lambda: on_gpu(2, 2).T[0] + torch.ones(2),
    "a copy": lambda: copy.deepcopy(nn.Linear(2, 2).cuda())(torch.ones(2)),
    "a layer left behind": lambda: nn.Linear(2, 2)(on_gpu(2)),
    "an input left behind": lambda: nn.Linear(2, 2).to("cuda")(torch.ones(2)),
    "a layer moved back": lambda: nn.Linear(2, 2).cuda().cpu()(on_gpu(2)),
    "a gradient": lambda: gradient() + torch.ones(2),
    "indices on the GPU": lambda: torch.ones(2)[places().cuda()],
    "values put at indices": lambda: on_gpu(2).__setitem__(places(), torch.ones(2)),
    "numpy": lambda: on_gpu(2).numpy(),
    "an array": lambda: np.asarray(on_gpu(2)),
    "oneDNN": lambda: on_gpu(2).to_mkldnn(),
    "pinning": lambda: on_gpu(2).pin_memory(),
    "a CPU's generator": lambda: torch.rand(2, device="cuda", generator=torch.Generator()),
    "a second GPU": lambda: torch.ones(2).to("cuda:1"),
    "another thread": lambda: in_a_thread(lambda: on_gpu(2) + torch.ones(2)),
}
ON_THE_GPU = {
    "a number from the CPU": lambda: on_gpu(2) * torch.ones(()),
    "indices from the CPU": lambda: on_gpu(2)[places()],
    "a copy from the CPU": lambda: on_gpu(2).copy_(torch.ones(2)),
    "another type": lambda: on_gpu(2).to(torch.float64),
    "like another": lambda: torch.ones(2).to(on_gpu(1)),
    "made from another": lambda: on_gpu(1).new_tensor([1, 1]),
    "through pinned memory": lambda: torch.ones(2).pin_memory().to("cuda", non_blocking=True),
    "a gradient": lambda: gradient()[0],
}


@pytest.mark.parametrize("fault", FAULTS)
def test_it_refuses_and_records(fault):
    with pretend_gpu() as gpu, pytest.raises((RuntimeError, TypeError)) as raised:
        FAULTS[fault]()
    assert gpu.faults == [str(raised.value)]


@pytest.mark.parametrize("case", ON_THE_GPU)
def test_it_allows_with_real_values(case):
    with pretend_gpu():
        made = ON_THE_GPU[case]()
        assert made.device == GPU and made.is_cuda and made.cpu().numpy().tolist() == [1, 1]


def test_memory_is_never_shared_between_the_devices():
    host = torch.zeros(2)
    with pretend_gpu():
        for sent in (host.cuda(), torch.as_tensor(host, device="cuda")):
            sent.add_(1).cpu().add_(1)
            assert sent.tolist() == [1, 1]
        assert not is_on_gpu(host) and host.tolist() == [0, 0]


def test_each_device_follows_its_own_autocast():
    def types():
        return [(square @ square).dtype for square in (on_gpu(2, 2), torch.ones(2, 2))]

    with pretend_gpu():
        with torch.autocast("cuda", torch.float16):
            assert types() == [torch.float16, torch.float32]
        with torch.autocast("cpu", torch.bfloat16):
            assert types() == [torch.float32, torch.bfloat16]


def test_a_forked_process_has_no_gpu(monkeypatch):
    with pretend_gpu(), pytest.raises(RuntimeError, match="forked"):
        monkeypatch.setattr(os, "getpid", os.getppid)
        on_gpu(2)


def test_nothing_of_it_is_left_afterwards():
    before = torch.cuda.is_available, torch.compile
    with pretend_gpu():
        assert torch.cuda.is_available()
    assert (torch.cuda.is_available, torch.compile) == before
    assert not torch.overrides._get_current_function_mode_stack()
