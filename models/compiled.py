"""Compiles loops with Numba. `features` has the same helper, which `models` may not import."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(function: Callable[..., Any]) -> Any:
    try:
        return numba.njit(cache=True)(function)
    except RuntimeError:  # nowhere is writable
        return numba.njit(function)
