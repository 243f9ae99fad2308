"""What a GPU needs, as far as a CPU can show it."""

import re
import sys

import numpy as np
import pytest
import torch

from farfield import FarfieldError
from farfield.core.settings import Augmentation
from farfield.networks import augment, compiling, devices, encoders, training
from farfield.networks.classifiers import Classifier
from farfield.networks.embedding import run_network
from farfield.networks.hog import average_pool
from farfield.networks.optimizers import make_optimizer
from farfield.networks.training import Runtime
from farfield.udg.pretrain import Unlabeled
from tests.commands import run
from tests.support import TINY, noise_images
from tests.training import pretrained, pretraining_task, same_weights, tiny_encoder

pytestmark = pytest.mark.slow  # It starts other processes.
DATA = Unlabeled(noise_images(30), np.arange(30), np.arange(30) % 3)
CUDA = torch.device("cuda")


@pytest.fixture
def float16(monkeypatch):
    monkeypatch.setattr(devices, "precision_of", lambda device: torch.float16)


@pytest.fixture
def no_faults(monkeypatch):
    monkeypatch.setattr(compiling, "faults", [])


def test_without_a_compiler_training_warns_once_and_runs_eagerly(monkeypatch, caplog, no_faults):
    def failing(*arguments):
        raise RuntimeError("Cannot find a working triton installation")

    monkeypatch.setattr(torch, "compile", lambda function, **options: failing)
    found = pretrained("farfield", DATA, runtime=Runtime(compile="fused"))[0]
    assert same_weights(found, pretrained("farfield", DATA)[0])
    assert caplog.text.count("working triton") == 1


@pytest.mark.parametrize("view", ["strong_view", "bent_view"])
def test_a_view_is_traced_whole_and_equals_the_eager_one(view):
    batch, draws = torch.tensor(DATA.images[:4]), torch.rand(4, augment.BENT_DRAWS)
    arguments = batch, draws, Augmentation(flip=True), *[0.15, 1.5] * (view == "bent_view")
    eager = getattr(augment, view)
    traced = torch.compile(eager, backend="aot_eager", fullgraph=True, dynamic=False)
    assert torch.allclose(traced(*arguments), eager(*arguments), atol=1e-5)


def test_a_gpu_without_kernels_is_passed_over_or_refused_with_the_remedy(monkeypatch, caplog):
    def ones(*shape, device):
        raise RuntimeError("CUDA error: no kernel image is available")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", ones)
    monkeypatch.setattr(devices, "_best_device", devices._best_device.__wrapped__)
    assert devices.choose_device("auto") == devices.CPU and "install a build" in caplog.text
    with pytest.raises(FarfieldError, match="no kernel image.*install a build of torch"):
        devices.choose_device("cuda")


@pytest.mark.parametrize(
    ("capability", "precision"), [(6, torch.float32), (7, torch.float16), (8, torch.bfloat16)]
)
def test_each_generation_of_gpus_gets_its_precision(monkeypatch, capability, precision):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **options: capability >= 8)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (capability, 0))
    assert devices.precision_of(CUDA) == precision


def test_only_the_backbone_runs_in_half_precision(float16):
    classifier, kinds = Classifier(tiny_encoder(), tiny_encoder().width, 3), {}
    for name, layer in (("backbone", classifier.encoder.backbone), ("head", classifier.head)):
        layer.register_forward_hook(lambda _, __, out, name=name: kinds.update({name: out.dtype}))
    run_network(classifier, DATA.images)
    assert kinds == {"backbone": torch.float16, "head": torch.float32}


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_float16_survives_overflows_and_resumes(float16, monkeypatch, tmp_path, optimizer):
    # So large a scale overflows in the first steps, which are then skipped.
    scalers, rate = [], training.learning_rate
    monkeypatch.setattr(
        training,
        "loss_scaler",
        lambda _: (
            scalers.append(torch.amp.GradScaler("cpu", 2**24, backoff_factor=1 / 64)) or scalers[-1]
        ),
    )
    recipe = TINY.but(pretrain=TINY.pretrain.but(optimizer=optimizer))
    unbroken, log = pretrained("moco", DATA, recipe)
    assert 1 < scalers[0].get_scale() < 2**24 and not same_weights(unbroken, tiny_encoder())

    runtime = Runtime(checkpoints=tmp_path, checkpoint_seconds=0)
    monkeypatch.setattr(training, "learning_rate", lambda s, step: rate(s, step) / (step != 3))
    with pytest.raises(ZeroDivisionError):
        pretrained("moco", DATA, recipe, runtime=runtime)
    monkeypatch.setattr(training, "learning_rate", rate)
    resumed, resumed_log = pretrained("moco", DATA, recipe, runtime=runtime)
    assert resumed_log == log and same_weights(resumed, unbroken)


@pytest.mark.parametrize("optimizer", ["adamw", "sgd", "nesterov"])
def test_the_cpus_optimizer_equals_torchs(optimizer):
    ours, theirs = tiny_encoder(), tiny_encoder()
    made = make_optimizer(ours, TINY.supervised.but(optimizer=optimizer, weight_decay=0.1))
    made.param_groups[0]["lr"] = 0.01
    kind = torch.optim.AdamW if optimizer == "adamw" else torch.optim.SGD
    options = {} if optimizer == "adamw" else {"momentum": 0.9, "nesterov": optimizer != "sgd"}
    plain = kind(theirs.parameters(), lr=0.01, weight_decay=0.1, **options)
    for network, stepper in ((ours, made), (theirs, plain)):
        for step in range(3):
            stepper.zero_grad()
            sum((weights - step).square().sum() for weights in network.parameters()).backward()
            stepper.step()
    pairs = zip(ours.parameters(), theirs.parameters(), strict=True)
    assert all(torch.allclose(*pair, atol=1e-5) for pair in pairs)


def test_training_on_the_cpu_never_touches_a_gpu_that_is_present(monkeypatch):
    def full(*arguments, **options):
        raise RuntimeError("CUDA error: out of memory")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **options: CUDA)
    monkeypatch.setattr(torch.accelerator, "current_stream", full)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", full)
    monkeypatch.setattr(torch.cuda, "_lazy_init", full)
    assert not same_weights(pretrained("moco", DATA)[0], tiny_encoder())


def test_mps_gets_no_channels_last(monkeypatch):
    layout, seen = devices.memory_layout(torch.device("mps")), set()
    for module in (training, encoders):
        monkeypatch.setattr(module, "memory_layout", lambda device: layout)
    task = pretraining_task("moco", DATA)
    for layer in task.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.register_forward_pre_hook(lambda _, given: seen.add(given[0].is_contiguous()))
    training.train(task, TINY.pretrain, "")
    assert seen == {True}


@pytest.mark.parametrize(("size", "side"), [(224, 48), (32, 6), (16, 6), (48, 6), (5, 6)])
def test_hogs_pooling_equals_torchs_at_sizes_that_do_not_divide(size, side):
    maps = torch.rand(2, 3, size, size + 1)
    expected = torch.nn.functional.adaptive_avg_pool2d(maps, side)
    assert torch.allclose(average_pool(maps, side), expected, atol=1e-6)


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError(),
        RuntimeError("MPS backend out of memory (MPS allocated: 8.9 GB)"),
        RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 9 bytes"),
    ],
    ids=["cuda", "mps", "cpu"],
)
def test_a_full_device_names_the_key_to_lower_and_embedding_takes_smaller_batches(
    monkeypatch, error
):
    encoder, forward = tiny_encoder(), type(tiny_encoder()).forward
    expected = run_network(encoder, DATA.images)

    def cramped(self, images):
        if len(images) > 3:
            raise error
        return forward(self, images)

    monkeypatch.setattr(type(encoder), "forward", cramped)
    assert np.allclose(run_network(encoder, DATA.images), expected, atol=1e-5)
    with pytest.raises(FarfieldError, match=r"lower the recipe's pretrain.batch_size \(now 8\)"):
        pretrained("moco", DATA)


@pytest.mark.parametrize("deterministic", [True, False])
def test_the_deterministic_mode_sets_torchs_switches(monkeypatch, deterministic):
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: None)
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", deterministic)
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":16:8")
    devices.prepare_device(CUDA, deterministic)
    found = torch.are_deterministic_algorithms_enabled(), torch.backends.cudnn.benchmark
    torch.use_deterministic_algorithms(False)
    assert found == (deterministic, not deterministic)


@pytest.mark.parametrize(
    ("arguments", "unused"),
    [
        ("--help", "numpy pandas torch"),
        (
            "predict tests/released/1f826b1/clda.safetensors docs/accuracy.png",
            "av cv2 dvc matplotlib numba scipy sklearn torchvision transformers",
        ),
    ],
)
def test_a_command_imports_only_what_it_uses(arguments, unused):
    log = run(sys.executable, "-X", "importtime", "-m", "farfield", *arguments.split()).stderr
    imported = set(re.findall(r"\| +(\w+)", log))
    assert "farfield" in imported and not imported & set(unused.split())
