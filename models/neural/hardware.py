"""What differs between devices: their precision, and how arrays reach them."""

import os
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import torch

from competition.models.interface import Array

# PyTorch and oneDNN each keep 1,024 compiled bfloat16 kernels by default. With batches of many
# shapes, those take gigabytes and save no time.
os.environ.setdefault("LRU_CACHE_CAPACITY", "64")
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")

Outputs = TypeVar("Outputs", bound=Sequence[torch.Tensor])


def half_type(device: str) -> torch.dtype | None:
    """The 16-bit type that this device computes natively, if any."""
    if device == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    native = device == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else None


def with_half_precision(compute: Callable[[], Outputs], device: str, wanted: bool) -> Outputs:
    """Compute in the device's 16-bit type if that is wanted, and in float32 if not.

    float16 overflows at 65,504. If the first output shows that, compute again in float32.
    """
    half = half_type(device) if wanted else None
    if half:
        with torch.autocast(device, half):
            outputs = compute()
        if outputs[0].isfinite().all():
            return outputs
    with torch.autocast(device, enabled=False):
        return compute()


def shared(array: Array, device: str) -> torch.Tensor:
    """Move a large, read-only array to the device. On a CPU, that makes no copy."""
    return torch.from_numpy(np.require(array, requirements="W")).to(device)
