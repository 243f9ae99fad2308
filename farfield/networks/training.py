"""The one training loop. A method supplies a `Task`."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from farfield.core.errors import FarfieldError, is_out_of_memory
from farfield.core.files import fingerprint
from farfield.core.parallel import progress
from farfield.core.seeding import derive_seed, random_stream
from farfield.core.settings import AdaptationSchedule, Contrast, Schedule
from farfield.networks import ranks
from farfield.networks.augment import DRAWS
from farfield.networks.checkpoints import Checkpoint, History
from farfield.networks.compiling import compiled
from farfield.networks.devices import CPU, loss_scaler, memory_layout, send
from farfield.networks.optimizers import make_optimizer

log = logging.getLogger(__name__)
Function = TypeVar("Function", bound=Callable[..., Any])
LOG_POINTS = 40
Terms = dict[str, Tensor]


@dataclass(frozen=True)
class Runtime:
    """Where and how to train. None of it changes a result beyond rounding."""

    device: torch.device = CPU
    compile: str = "none"
    checkpoints: Path | None = None
    checkpoint_seconds: float = 30

    def checkpoint(self, name: str) -> Checkpoint | None:
        if self.checkpoints is None:
            return None
        path = self.checkpoints / f"{fingerprint(name)}.safetensors"
        return Checkpoint(path, self.checkpoint_seconds)

    def fused(self, function: Function) -> Function:
        """An augmentation, compiled into a few kernels and replayed as a CUDA graph if asked."""
        return function if self.compile == "none" else compiled(function, self.compile == "graphs")


class Task(nn.Module):
    """`forward(step)` returns the `loss` and any other scalars to log, without a host sync."""

    def __init__(self, seed: int, runtime: Runtime) -> None:
        super().__init__()
        self.seed, self.runtime = seed, runtime

    def after_step(self) -> None:
        """Update what the optimizer does not: averaged weights, queues and banks."""

    def concern(self, logged: dict[str, float]) -> str:
        """What a point of the log shows to be going wrong, if anything. A run warns of it once."""
        return ""

    def positions(self, name: str, step: int, count: int, batch_size: int) -> np.ndarray:
        """The step's batch from an endless run of shuffled epochs, so that none is short."""
        epochs, places = np.divmod(np.arange(step * batch_size, (step + 1) * batch_size), count)
        parts = [
            _epoch_order(self.seed, name, int(epoch), count)[places[epochs == epoch]]
            for epoch in np.unique(epochs)
        ]
        return np.concatenate(parts)

    def draws(self, name: str, step: int, count: int, width: int = DRAWS) -> Tensor:
        values = random_stream(self.seed, name, step).random((count, width), dtype=np.float32)
        return send(values, self.runtime.device)


@lru_cache(maxsize=16)
def _epoch_order(seed: int, name: str, epoch: int, count: int) -> np.ndarray:
    return random_stream(seed, name, "epoch", epoch).permutation(count)


@torch.no_grad()
def follow(average: nn.Module, model: nn.Module, momentum: float) -> None:
    """Move a copy's weights toward the model's."""
    pairs = zip(average.parameters(), model.parameters(), strict=True)
    copies, weights = zip(*((a, b) for a, b in pairs if b.requires_grad), strict=True)
    torch._foreach_lerp_(copies, weights, 1 - momentum)


def learning_rate(schedule: Schedule, step: int) -> float:
    """A linear warm-up over the first 5% of the steps, on a cosine decay."""
    warm_up = min(1, (step + 1) / (0.05 * schedule.steps))
    return schedule.learning_rate * warm_up * (1 + math.cos(math.pi * step / schedule.steps)) / 2


def train(task: Task, schedule: Schedule, name: str) -> History:
    """Run all the steps. `name` tells this run from the others that share its checkpoint folder."""
    with naming_batch_size(schedule):
        return _run_steps(task, schedule, name)


@contextmanager
def naming_batch_size(schedule: Schedule) -> Iterator[None]:
    """If the device runs out of memory, say which key of the recipe to lower."""
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        keys = {
            Contrast: "pretrain.batch_size",
            AdaptationSchedule: "adapt.unlabeled_batch_size, adapt.batch_size",
        }.get(type(schedule), "supervised.batch_size")
        raise FarfieldError(
            f"training ran out of memory: lower the recipe's {keys} (now {schedule.batch_size}) or "
            "image_size"
        ) from None


def _run_steps(task: Task, schedule: Schedule, name: str) -> History:
    device = task.runtime.device
    task.to(device, memory_format=memory_layout(device)).train()  # type: ignore[call-overload]
    optimizer, scaler = make_optimizer(task, schedule), loss_scaler(device)
    checkpoint = task.runtime.checkpoint(name)
    start, history = checkpoint.restore(task, optimizer, scaler) if checkpoint else (0, [])
    if start:
        log.info("%s: resuming after step %d of %d", name, start, schedule.steps)
    model: nn.Module = task
    if ranks.world_size() > 1:
        model = nn.parallel.DistributedDataParallel(
            task, broadcast_buffers=False, find_unused_parameters=True
        )
    interval = min(100, math.ceil(schedule.steps / LOG_POINTS))
    window: list[Tensor] = []
    warned = ""
    steps = range(start, schedule.steps)
    for step in progress(
        steps, name, total=schedule.steps, initial=start, disable=ranks.rank() > 0
    ):
        for group in optimizer.param_groups:
            group["lr"] = group["scale"] * learning_rate(schedule, step)
        _seed_dropout(device, derive_seed(task.seed, "dropout", step, ranks.rank()))
        if task.runtime.compile == "graphs":
            torch.compiler.cudagraph_mark_step_begin()
        terms = model(step)
        optimizer.zero_grad()
        scaler.scale(terms["loss"]).backward()
        scaler.step(optimizer)
        scaler.update()
        task.after_step()
        window.append(torch.stack([value.detach().float() for value in terms.values()]))
        last = step + 1 == schedule.steps
        if last or (step + 1) % interval == 0:
            # The only place where the host waits for the device.
            means = ranks.average(torch.stack(window).mean(0)).tolist()
            window.clear()
            if not all(map(math.isfinite, means)):
                raise FarfieldError(
                    f"{name}: the loss is not finite by step {step + 1}: lower the learning rate"
                )
            history.append({"step": step + 1, **dict(zip(terms, means, strict=True))})
            if not warned and (warned := task.concern(history[-1])) and ranks.writes():
                log.warning("%s, at step %d: %s", name, step + 1, warned)
            if checkpoint and (last or checkpoint.due()):
                checkpoint.save(step + 1, task, optimizer, history, scaler)
    return history


def _seed_dropout(device: torch.device, seed: int) -> None:
    if device.type == "cuda":
        torch.cuda.manual_seed_all(seed)  # `device` need not be the current one.
    elif device.type == "mps":
        torch.mps.manual_seed(seed)
    else:
        torch.default_generator.manual_seed(seed)
