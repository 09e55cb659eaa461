"""One limit for every library's thread pool."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pyarrow as pa
from threadpoolctl import threadpool_limits

from competition.runtime.machine import default_threads, usable_cores


@contextmanager
def thread_limit(wanted: int | None) -> Iterator[int]:
    """Limit the libraries loaded so far, and yield the count. None means the default."""
    threads = 1 if _forked else min(wanted or default_threads(), usable_cores())
    with ExitStack() as undo:
        undo.callback(pa.set_cpu_count, pa.cpu_count())
        pa.set_cpu_count(threads)
        if torch := sys.modules.get("torch"):
            undo.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(threads)
        undo.enter_context(threadpool_limits(threads))
        if "RAYON_NUM_THREADS" not in os.environ:  # the transformers' tokenizers
            undo.callback(os.environ.pop, "RAYON_NUM_THREADS")
            os.environ["RAYON_NUM_THREADS"] = str(threads)
        yield threads


LONGEST_FORK_WAIT_SECONDS = 0.05
_forked = False


def _before_fork() -> None:
    """Wait for threads that are just ending, if there are any.

    A thread that Python has joined still frees its MKL buffers under a lock, and a child that
    inherits the lock hangs in its first matrix product. Linux shows such a thread as running.
    """
    deadline = time.monotonic() + LONGEST_FORK_WAIT_SECONDS
    while _a_native_thread_is_running() and time.monotonic() < deadline:
        time.sleep(0.001)


def _a_native_thread_is_running() -> bool:
    python_threads = {str(thread.native_id) for thread in threading.enumerate()}
    for task in Path("/proc/self/task").glob("*"):
        with suppress(OSError, IndexError):  # it may end at any moment
            state = (task / "stat").read_text().rpartition(")")[2].split()[0]
            if task.name not in python_threads and state in "RD":
                return True
    return False


def _after_fork() -> None:
    """GNU OpenMP's threads do not survive a fork, and a child that waits for them hangs."""
    global _forked
    _forked = True
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    threadpool_limits(1, user_api="openmp")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
