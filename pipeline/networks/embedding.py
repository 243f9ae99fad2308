"""Running a network over many images."""

from pathlib import Path

import numpy as np
import torch
from torch import nn

from pipeline.core.files import fingerprint, write_array
from pipeline.core.parallel import progress
from pipeline.networks.devices import CPU, as_input, mixed_precision, send
from pipeline.networks.encoders import Encoder, weights_of

_CHUNK = 256


@torch.no_grad()
def embed(
    network: nn.Module, data: np.ndarray, rows: np.ndarray | None = None, device: torch.device = CPU
) -> np.ndarray:
    """The network's outputs for `data[rows]`. Weights and BatchNorm statistics stay as they are."""
    rows = np.arange(len(data)) if rows is None else rows
    budget = 2**25 if device.type == "cuda" else 2**20
    step = max(1, min(512, budget // data[0].size))
    was_training = network.training
    network.to(device).eval()
    outputs = []
    for start in progress(range(0, len(rows), step), "embedding", disable=len(rows) <= _CHUNK):
        with mixed_precision(device):
            batch = as_input(send(data[rows[start : start + step]], device))
            outputs.append(network(batch).float())
    network.train(was_training)
    return torch.cat(outputs).cpu().numpy()


def embed_once(
    encoder: Encoder, images: np.ndarray, device: torch.device, cache: Path
) -> np.ndarray:
    """`embed`, with each chunk kept under a hash of the model and the pixels."""
    inputs = encoder.architecture
    model = fingerprint(
        inputs.name,
        np.array([*inputs.mean, *inputs.std, inputs.edges, inputs.colour]),
        device.type,
        *(array for _, array in sorted(weights_of(encoder).items())),
    )
    features = np.empty((len(images), encoder.width), np.float32)
    for start in progress(range(0, len(images), _CHUNK), "backbone features"):
        chunk = np.asarray(images[start : start + _CHUNK])
        kept = cache / f"{fingerprint(model, chunk)}.npy"
        if not kept.exists():
            write_array(kept, embed(encoder, chunk, device=device))
        features[start : start + _CHUNK] = np.load(kept)
    return features
