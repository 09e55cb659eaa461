"""Keeps our networks and the host program out of each other's way.

PyTorch's random generator and default dtype are shared by all threads. Seeding or changing them
would disturb the host, so these contexts pass our own to each call, on this thread alone.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

RANDOM_FUNCTIONS = {"randn", "rand", "normal_", "uniform_", "kaiming_uniform_", "bernoulli_"}
FLOAT_FACTORIES = {torch.empty, torch.zeros, torch.ones, torch.randn, torch.rand}

# While transformers builds a network, it replaces `torch.nn.init` for the whole process.
_one_build_at_a_time = threading.RLock()


def seeded_generator(seed: int, device: str = "cpu") -> torch.Generator:
    return torch.Generator(device if device in ("cuda", "mps") else "cpu").manual_seed(seed)


@contextmanager
def building(generator: torch.Generator | None = None) -> Iterator[None]:
    """Create layers in float32, with initial weights drawn from `generator`, or else seed 0."""
    with (
        _one_build_at_a_time,
        torch.inference_mode(False),
        _OwnDefaults(generator or seeded_generator(0)),
    ):
        yield


class ZeroWeights(TorchFunctionMode):
    """Within this context, layers start from zeros, which is much faster than drawing weights."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = getattr(func, "__name__", "")
        if name in RANDOM_FUNCTIONS and name.endswith("_"):  # these fill a tensor in place
            return (args[0] if args else kwargs["tensor"]).detach().zero_()
        return func(*args, **kwargs)


class _OwnDefaults(TorchFunctionMode):
    def __init__(self, generator: torch.Generator) -> None:
        super().__init__()
        self.generator = generator

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if getattr(func, "__name__", "") in RANDOM_FUNCTIONS and not kwargs.get("generator"):
            kwargs["generator"] = self.generator
        if func in FLOAT_FACTORIES and not kwargs.get("dtype"):
            kwargs["dtype"] = torch.float32
        return func(*args, **kwargs)


class OwnDropout(TorchFunctionMode):
    """Within this context, dropout draws from the given generator."""

    def __init__(self, generator: torch.Generator) -> None:
        super().__init__()
        self.generator = generator
        self._has_drawn = False
        self._is_needed = True

    @contextmanager
    def if_needed(self) -> Iterator[None]:
        """Wrap a forward pass. Intercepting every call is slow, so stop if one had no dropout."""
        with self if self._is_needed else nullcontext():
            yield
        self._is_needed = self._has_drawn

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        chosen = self._dropout if func is torch.nn.functional.dropout else func
        return chosen(*args, **kwargs or {})

    def _dropout(self, inputs: Tensor, p: float, training: bool, inplace: bool) -> Tensor:
        if not (training and p):
            return inputs
        self._has_drawn = True
        kept = torch.empty_like(inputs).bernoulli_(1 - p, generator=self.generator)
        return inputs * kept.div_(1 - p)
