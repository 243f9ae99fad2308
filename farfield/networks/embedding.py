"""Running a network over many images."""

import numpy as np
import torch
from torch import nn

from farfield.core.errors import FarfieldError, is_out_of_memory
from farfield.core.parallel import progress
from farfield.networks.devices import CPU, as_input, send
from farfield.networks.encoders import Encoder


@torch.no_grad()
def run_network(
    network: nn.Module,
    data: np.ndarray,
    rows: np.ndarray | None = None,
    device: torch.device = CPU,
    autocast: torch.dtype | None = None,
) -> np.ndarray:
    """The network's outputs for `data[rows]`. Weights and BatchNorm statistics stay as they are.

    An autocast that the calling program has turned on does not apply: it would change the features
    that are cached, and the scores.
    """
    rows = np.arange(len(data)) if rows is None else rows
    budget = 2**20 if device.type == "cpu" else 2**25
    step = max(1, min(512, budget // data[0].size))
    was_training = network.training
    # Switching a deep network's layers takes as long as a small image does.
    if not (is_ready := _is_ready(network, device)):
        network.to(device).eval()
    outputs, done = [], 0
    with (
        torch.autocast(device.type, autocast, enabled=autocast is not None),
        progress(None, "embedding", total=len(rows), disable=len(rows) <= 256) as bar,
    ):
        while done < len(rows):
            try:
                outputs.append(network(as_input(send(data[rows[done : done + step]], device))))
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if not (step := step // 2):
                    raise FarfieldError(
                        "the memory can't hold one image: lower the recipe's image_size, "
                        "or take a smaller backbone"
                    ) from None
            else:
                done += len(outputs[-1])
                bar.update(len(outputs[-1]))
    if not is_ready:
        network.train(was_training)
    return torch.cat(outputs).float().cpu().numpy()


def _is_ready(network: nn.Module, device: torch.device) -> bool:
    """Whether it is an encoder in evaluation mode whose weights are on this device."""
    if not isinstance(network, Encoder) or network.training or network.backbone.training:
        return False
    return network.mean.device == next(network.parameters(), network.mean).device == device
