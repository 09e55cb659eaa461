"""What differs between devices: precision and memory."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from competition.models.interface import Array, ModelError

# PyTorch and oneDNN each keep 1,024 compiled bfloat16 kernels by default. With batches of many
# shapes, those take gigabytes and save no time.
os.environ.setdefault("LRU_CACHE_CAPACITY", "64")
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")


def half_type(device: str) -> torch.dtype | None:
    """The 16-bit type that this device computes natively, if any."""
    if device == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    native = device == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else None


def shared(array: Array, device: str) -> torch.Tensor:
    """Move a large, read-only array to the device. On a CPU, that makes no copy."""
    return torch.from_numpy(np.require(array, requirements="W")).to(device)


@contextmanager
def explain_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise ModelError("the device ran out of memory: lower its batch_size") from error
