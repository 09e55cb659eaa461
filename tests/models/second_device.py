"""A second device for CPU-only PyTorch: real values, CUDA's rules on mixing devices, and a count
of the reads from it. It casts nothing to 16 bits, by autocast or on request.

Registering it is permanent, so this file runs as a process of its own. It trains every network
there and on the CPU, and prints what it found as JSON.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch.utils import backend_registration
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

from benchmarks.gpu_check import made_up_problem, save_backbone
from competition.models.interface import Context
from competition.models.neural import hardware, training
from competition.models.pretrained.backbone import read_backbone
from competition.models.registry import BASE_MODELS

aten, NAME = torch.ops.aten, "sim"
reads = []


class Backend(backend_registration._DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]


class OnDevice(torch.Tensor):
    def __new__(cls, data):
        layout = data.shape, data.stride(), data.storage_offset()
        self = torch.Tensor._make_wrapper_subclass(
            cls, *layout, dtype=data.dtype, device=f"{NAME}:0"
        )
        self.held = data
        return self

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return run(func, args, kwargs or {})

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        # This device has no autograd thread of its own.
        with (
            torch._C.DisableTorchFunctionSubclass(),
            torch.autograd.set_multithreading_enabled(False),
        ):
            if func not in (torch.gru, torch.lstm, torch.rnn_tanh):
                return func(*args, **kwargs or {})
            if torch.is_autocast_enabled(NAME):
                raise RuntimeError("cuDNN would compute this in float16, and wrongly")
            require_one_device(func, args)  # these have no kernel here, so they go by the CPU
            before = len(reads)
            out = func(*tree_map_only(OnDevice, lambda tensor: tensor.cpu(), args))
            del reads[before:]
            return tuple(tensor.to(NAME) for tensor in out)


def require_one_device(func, args):
    tensors = [one for one in tree_leaves(args) if isinstance(one, torch.Tensor)]
    if any(type(one) is not OnDevice and one.dim() for one in tensors):
        raise RuntimeError(f"{func}: expected all tensors to be on the same device")


def note_read():
    frame = sys._getframe()
    while frame.f_code.co_name in SIMULATOR or "/torch/_" in frame.f_code.co_filename:
        frame = frame.f_back
    if "autograd" not in frame.f_code.co_filename:  # the recurrent layers' way back by the CPU
        reads.append(f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}")


SIMULATOR = ("note_read", "run", "__torch_dispatch__", "__torch_function__")


def run(func, args, kwargs):
    here = any(isinstance(one, OnDevice) for one in tree_leaves((args, kwargs)))
    target = kwargs.get("device")
    if not here and (target is None or target.type != NAME):
        return func(*args, **kwargs)
    if func in (aten.index.Tensor, aten.index_put_.default, aten.index_put.default):
        require_one_device(func, (args[0], args[2:]))  # CUDA takes indices from the host
    elif here and func is not aten.copy_.default:
        require_one_device(func, (args, kwargs))
    if func is aten._to_copy.default and args[0].dtype == torch.float32:
        kwargs = {name: value for name, value in kwargs.items() if value is not torch.float16}
    leaves = target is not None and target.type != NAME
    if leaves or func in (aten._local_scalar_dense.default, aten.is_nonzero.default):
        note_read()
    plain, named = tree_map_only(OnDevice, lambda tensor: tensor.held, (args, kwargs))
    out = func(*plain, **named | ({} if target is None else {"device": torch.device("cpu")}))
    if leaves or out is None or (func is aten.copy_.default and not isinstance(args[0], OnDevice)):
        return out
    inference = args[0].is_inference() if func.is_view else torch.is_inference_mode_enabled()
    with torch.inference_mode(inference):
        out = tree_map_only(torch.Tensor, OnDevice, out)
        return return_and_correct_aliasing(func, args, kwargs, out)


class Factories(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func.overloadpacket is aten.to:  # inference mode hands it over whole
            with self:
                return func.decompose(*args, **kwargs or {})
        return run(func, args, kwargs or {})


def register():
    backend_registration._setup_privateuseone_for_python_backend(NAME, Backend())
    library = torch.library.Library("_", "IMPL")
    library.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    torch._C._set_only_lift_cpu_tensors(True)  # so torch.tensor(..., device=) reaches Factories
    return library


def compare(name, chosen):
    pairs, labels, vectors = made_up_problem(64, dimensions=8)
    model = BASE_MODELS[name].module

    backbone = read_backbone(Path(chosen["backbone"]), True) if "backbone" in chosen else {}

    def fit(device, epochs):
        reads.clear()
        settings = model.Settings(**chosen, epochs=epochs, batch_size=64)
        weights, *_ = model.fit(
            settings, pairs, labels, Context(vectors, 0, device, backbone=backbone)
        )
        return settings, weights, list(reads)

    settings, weights, _ = fit("cpu", 3)
    expected = model.load(settings, [weights], vectors, "cpu")(pairs)
    with Factories():
        _, _, fewer_steps = fit(NAME, 1)
        _, weights, more_steps = fit(NAME, 3)
        found = model.load(settings, [weights], vectors, NAME)(pairs)
    gap, spread = float(np.abs(found - expected).max()), float(expected.std())
    return {"gap": gap, "spread": spread, "reads": [fewer_steps, more_steps]}


def main():
    library = register()  # noqa: F841  (the registration lasts as long as this does)
    # As on a T4, the device scales its loss. The loss is looked at once, at the end.
    hardware.half_type = lambda device: torch.float16 if device == NAME else None
    training.CURVE_POINTS = 1
    small = {"units": 8, "dropout": 0.0}
    with tempfile.TemporaryDirectory() as folder:
        backbone = save_backbone(Path(folder), width=32, layers=1, tokens=300)
        networks = {
            "gru": small | {"bidirectional": True},
            "attention": small | {"intra_attention": True},
            "esim": small,
            "transformer": {"backbone": backbone, "learning_rate": 1e-3, "dropout": 0.0},
        }
        print(json.dumps({name: compare(name, chosen) for name, chosen in networks.items()}))


if __name__ == "__main__":
    main()
