"""What this machine's CPU is good at."""

import platform
from functools import cache
from pathlib import Path

import torch

from farfield.networks.devices import full_precision_only


def has_bfloat16() -> bool:
    """Whether it has AVX-512's bfloat16 instructions, as every CPU with AMX does too."""
    usable = torch.backends.mkldnn.is_available() and not full_precision_only()
    return usable and torch.cpu._is_avx512_bf16_supported()


@cache
def prefers_onednn() -> bool:
    """MKL, on which torch's float32 products and fused attention run, is slow on AMD's AVX-512."""
    if torch.backends.cpu.get_cpu_capability() != "AVX512":
        return False
    listing = Path("/proc/cpuinfo")
    about = listing.read_text("utf-8") if listing.exists() else platform.processor()
    return torch.backends.mkldnn.is_available() and "AuthenticAMD" in about
