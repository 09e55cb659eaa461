"""Numba for `models`, which may not import its twin in `features`."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(function: Callable[..., Any]) -> Any:
    try:
        return numba.njit(cache=True)(function)
    except RuntimeError:  # nowhere is writable
        return numba.njit(function)
