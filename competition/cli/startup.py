"""Trims what a short command spends on importing libraries, which is most of its time."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def trimmed_imports() -> Iterator[None]:
    """For the command line alone, as it changes the whole process."""
    modules: dict[str, Any] = sys.modules
    # The boosters import scikit-learn for wrappers that we never use, and can do without it.
    hidden = modules.setdefault("sklearn", None) is None
    gc.disable()  # imports make a million objects that stay, and no collection need walk them
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        if hidden:
            del modules["sklearn"]
