"""Where networks run. A GPU counts only once it has computed something."""

import os
import shutil
import subprocess
import warnings
from contextlib import suppress
from functools import cache

import torch

from competition.errors import InputError
from competition.runtime.log import inform, warn

OTHER_BUILD = (
    "Install a build for this GPU from https://pytorch.org/get-started/locally/; a P100, V100 or "
    "GTX 10xx needs one for CUDA 12.6"
)
GPU_IN_USE = "Another process fills the GPU, or holds it in exclusive-process mode"
OLD_DRIVER = (
    "PyPI's build needs NVIDIA's driver 580 or later, so update an older driver, or install a "
    "build for CUDA 12.6 from https://pytorch.org/get-started/locally/"
)


@cache
def local_device(wanted: str) -> str:
    """Settle `auto`, `cpu`, `cuda` or `mps` for the machine that calls this."""
    if wanted not in ("auto", "cpu", "cuda", "mps"):
        raise InputError(f"Unknown device {wanted!r}. Choose among auto, cpu, cuda and mps.")
    device = "cuda" if wanted == "auto" else wanted
    problem = None if device == "cpu" else device_problem(device)
    if not problem:
        return device
    if wanted != "auto":
        raise InputError(f"--device {wanted}: {problem}. Or use --device cpu.")
    if torch.cuda.is_available() or _driver_lists_a_gpu():
        warn(f"This machine has a GPU, but {problem}. Using the CPU.")
    elif torch.backends.mps.is_available():
        inform("Using the CPU. --device mps tries this Mac's GPU, which is unmeasured.")
    return "cpu"


def booster_device(device: str) -> str:
    if device != "cuda":
        return "cpu"
    from competition.models.stacking.boosters import XGBoost  # most workers never need it

    if XGBoost.works_on_cuda():
        return "cuda"
    warn("XGBoost cannot use this GPU, so it trains on the CPU.")
    return "cpu"


def visible_gpus() -> dict[str, int]:
    """Return each GPU's bytes, by what `CUDA_VISIBLE_DEVICES` must be to show that GPU alone."""
    numbers = range(torch.cuda.device_count())
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",") if visible else [str(number) for number in numbers]
    return {names[one]: torch.cuda.get_device_properties(one).total_memory for one in numbers}


def device_problem(device: str) -> str | None:
    """Say why this process cannot compute on the device, or return None if it can."""
    version = f"PyTorch {torch.__version__}"
    with warnings.catch_warnings(record=True, action="always") as warned:
        if device == "mps" and not torch.backends.mps.is_available():
            return f"{version} finds no Apple GPU"
        if device == "cuda" and not torch.cuda.is_available():
            if warned:  # such as that the driver is too old for this build
                said = " ".join(str(warned[0].message).split()).partition(" (Triggered")[0]
                return f"{version} says: {said.rstrip('.')}. {OLD_DRIVER}"
            return f"{version} finds no CUDA device. {OTHER_BUILD}"
        problem = _failure_to_compute(device)
        if problem and device == "cuda" and _switch_to_a_working_gpu():
            return None
    return problem and f"{version} cannot compute on it {problem}"


def _failure_to_compute(device: str) -> str | None:
    try:
        square = torch.ones(2, 2, device=device)
        (square @ square).sum().item()
    except (RuntimeError, AssertionError) as error:
        said = str(error).splitlines()[0]
        if device == "mps":
            return f"({said})"
        is_taken = "busy or unavailable" in said or "out of memory" in said
        return f"({said}). {GPU_IN_USE if is_taken else OTHER_BUILD}"
    return None


def _switch_to_a_working_gpu() -> bool:
    for number in range(1, torch.cuda.device_count()):
        if not _failure_to_compute(f"cuda:{number}"):
            torch.cuda.set_device(number)
            return True
    return False


def _driver_lists_a_gpu() -> bool:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):  # hidden on purpose
        return False
    with suppress(OSError, subprocess.SubprocessError):
        if program := shutil.which("nvidia-smi"):
            return b"GPU" in subprocess.check_output([program, "-L"], timeout=10)
    return False
