"""Where networks run."""

import torch

from competition.errors import InputError


def local_device(wanted: str) -> str:
    """Where networks run on the machine that calls this."""
    if wanted == "cuda" and not torch.cuda.is_available():
        raise InputError(
            "--device cuda: PyTorch finds no CUDA device. Use --device cpu, or install a CUDA "
            "build of PyTorch."
        )
    return "cuda" if wanted != "cpu" and torch.cuda.is_available() else "cpu"
