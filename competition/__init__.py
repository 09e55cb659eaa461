"""Duplicate question detection. `Model`, `Index` and `InputError` are the public names."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from competition.errors import InputError

if TYPE_CHECKING:
    from competition.serving.index import Index
    from competition.serving.model import Model

__all__ = ["Index", "InputError", "Model"]


def __getattr__(name: str) -> Any:
    # These load PyTorch, which `--help` must not wait for.
    if name in ("Index", "Model"):
        return getattr(import_module(f"competition.serving.{name.lower()}"), name)
    raise AttributeError(name)
