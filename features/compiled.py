"""Compiles loops with Numba, in a way that is safe beside a host program's threads and forks."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np
import pyarrow as pa

ROWS_WORTH_THREADS = 500


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Compile a loop that releases the GIL, and keep the result on disk if anywhere is writable.

    Numba's cache watches only a function's own file, so use no function or constant of another.
    """

    def compile_function(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:
            return numba.njit(nogil=True, **options)(function)

    return compile_function


def threads_for(rows: int) -> int:
    """Arrow's thread count serves as ours, so one call limits both."""
    return int(pa.cpu_count()) if rows > ROWS_WORTH_THREADS else 1


def in_blocks(loop: Callable[..., None], rows: int, *arguments: object) -> None:
    """Call `loop(start, stop, *arguments)` on each thread's part of the rows.

    Numba's own parallel loops abort the process after a fork, or if two threads enter them.
    """
    threads = threads_for(rows)
    if threads == 1:
        loop(0, rows, *arguments)
        return
    bounds = np.linspace(0, rows, threads + 1).astype(int).tolist()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda start, stop: loop(start, stop, *arguments), bounds, bounds[1:]))
