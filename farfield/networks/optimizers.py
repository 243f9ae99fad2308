"""The optimizer that a schedule names."""

from collections import defaultdict
from typing import Any, cast

import torch
from torch import Tensor, nn

from farfield.core.settings import Schedule
from farfield.networks.encoders import Encoder

_MOMENTUM = 0.9


def make_optimizer(task: nn.Module, schedule: Schedule) -> torch.optim.Optimizer:
    """Each group's `scale` is its share of the learning rate."""
    encoders = [module for module in task.modules() if isinstance(module, Encoder)]
    backbone = {id(parameter) for encoder in encoders for parameter in encoder.parameters()}
    trained = [parameter for parameter in task.parameters() if parameter.requires_grad]
    groups = [
        {"params": [p for p in trained if id(p) in backbone], "scale": schedule.backbone_rate},
        {"params": [p for p in trained if id(p) not in backbone], "scale": 1},
    ]
    options: dict[str, Any] = {"weight_decay": schedule.weight_decay, "fused": True}
    if trained[0].is_cpu:
        optimizer = cast(torch.optim.Optimizer, _CpuOptimizer(groups, schedule))
    elif schedule.optimizer == "adamw":
        optimizer = torch.optim.AdamW(groups, **options)
    else:
        nesterov = schedule.optimizer == "nesterov"
        optimizer = torch.optim.SGD(groups, momentum=_MOMENTUM, nesterov=nesterov, **options)
    # If loss scaling skips the first step, fused SGD leaves its momentum as raw memory.
    for parameter in trained if schedule.optimizer != "adamw" else ():
        optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return optimizer


class _CpuOptimizer:
    """torch's fused steps, without torch.optim around them.

    Its `step` initialises CUDA wherever a GPU is present, which fails if that GPU is full. It also
    imports torch's compiler, which takes seconds.
    """

    def __init__(self, groups: list[dict[str, Any]], schedule: Schedule) -> None:
        self.param_groups, self.schedule = groups, schedule
        self.state: dict[Tensor, dict[str, Tensor]] = defaultdict(dict)

    def zero_grad(self) -> None:
        for group in self.param_groups:
            for parameter in group["params"]:
                parameter.grad = None

    @torch.no_grad()
    def step(self) -> None:
        update = self._adamw if self.schedule.optimizer == "adamw" else self._sgd
        for group in self.param_groups:
            if weights := [each for each in group["params"] if each.grad is not None]:
                options = {"lr": group["lr"], "weight_decay": self.schedule.weight_decay}
                update(weights, [each.grad for each in weights], **options, maximize=False)

    def _adamw(self, weights: list[Tensor], gradients: list[Tensor], **options: Any) -> None:
        for each in weights:
            if not self.state[each]:
                moments = {key: torch.zeros_like(each) for key in ("exp_avg", "exp_avg_sq")}
                self.state[each] = moments | {"step": torch.zeros(())}
        means, squares, steps = (
            [self.state[each][key] for each in weights] for key in ("exp_avg", "exp_avg_sq", "step")
        )
        torch._foreach_add_(steps, 1)
        options |= {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False}
        torch._fused_adamw_(weights, gradients, means, squares, [], steps, **options)

    def _sgd(self, weights: list[Tensor], gradients: list[Tensor], **options: Any) -> None:
        momenta = [self.state[each]["momentum_buffer"] for each in weights]
        options |= {"momentum": _MOMENTUM, "nesterov": self.schedule.optimizer == "nesterov"}
        torch._fused_sgd_(weights, gradients, momenta, dampening=0, is_first_step=False, **options)
