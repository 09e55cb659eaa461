"""One limit for every library's thread pool."""

import os
import sys

import numba
import pyarrow as pa
from threadpoolctl import threadpool_limits


def limit_threads(wanted: int | None) -> int:
    """Limit the libraries loaded so far, and return the count. None means every usable core."""
    cores: int = numba.config.NUMBA_NUM_THREADS
    threads = min(wanted or cores, cores)
    numba.set_num_threads(threads)
    pa.set_cpu_count(threads)
    threadpool_limits(threads)
    os.environ["RAYON_NUM_THREADS"] = str(threads)  # the transformer's tokenizer
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(threads)
    return threads
