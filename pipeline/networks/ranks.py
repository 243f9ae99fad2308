"""What differs when several processes share a batch. With one process, each is the identity."""

import torch
import torch.distributed as dist
from torch import Tensor


def world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def my_share(count: int) -> slice:
    size = count // world_size()
    return slice(rank() * size, (rank() + 1) * size)


def gather(local: Tensor) -> Tensor:
    """Every rank's rows, in rank order. The gradient reaches this rank's rows alone."""
    if world_size() == 1:
        return local
    parts = [torch.empty_like(local) for _ in range(world_size())]
    dist.all_gather(parts, local.detach().contiguous())
    # DistributedDataParallel averages the ranks' gradients, where these parts must add up.
    parts[rank()] = local.detach() + world_size() * (local - local.detach())
    return torch.cat(parts)


def average(local: Tensor) -> Tensor:
    if world_size() == 1:
        return local
    total = local.clone()
    dist.all_reduce(total)
    return total / world_size()
