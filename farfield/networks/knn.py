"""The k-NN classifier by which self-supervised encoders are usually scored."""

import numpy as np
import torch
import torch.nn.functional as F

from farfield.datasets.roles import Labeled
from farfield.networks.devices import CPU


def nearest_neighbours(
    features: np.ndarray, train: Labeled, rows: np.ndarray, device: torch.device = CPU
) -> np.ndarray:
    """The class with most votes among the 20 nearest by cosine, each weighted exp(cos / 0.07)."""
    known = F.normalize(torch.from_numpy(features[train.rows]).to(device))
    classes = F.one_hot(torch.tensor(train.labels, device=device)).float()
    predicted = []
    for queries in torch.from_numpy(features[rows]).split(1024):
        cosines, nearest = (F.normalize(queries.to(device)) @ known.T).topk(min(20, len(train)))
        predicted.append(((cosines / 0.07).exp()[..., None] * classes[nearest]).sum(1).argmax(1))
    return torch.cat(predicted).cpu().numpy()
