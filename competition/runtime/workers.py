"""Runs jobs in worker processes on this machine.

Each worker has a pipe of its own, which closes when it dies. The standard library's pools share
one, and wait for ever if a worker ends halfway through sending a result.
"""

import ctypes
import multiprocessing
import os
import platform
import shutil
import signal
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cache
from itertools import cycle, islice
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, wait
from multiprocessing.context import SpawnProcess
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, NamedTuple, cast

import pyarrow as pa
import torch

from competition.errors import InputError
from competition.runtime.code_digests import ReadSource, code_digest
from competition.runtime.devices import device_problem
from competition.runtime.imported import imported_source, source_file, source_on_disk
from competition.runtime.jobs import JobFunction, ThisProcess, Work, do_work
from competition.runtime.log import Advance, warn
from competition.runtime.scratch import scratch_folder
from competition.runtime.shared_file import read_shared, write_shared

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


@dataclass(frozen=True)
class Processes:
    """Up to `count` worker processes, which take the `gpu_slots` in turn."""

    count: int
    gpu_slots: tuple[str, ...] = ()

    def map(
        self, function: JobFunction, shared: object, works: Iterable[Work], advance: Advance
    ) -> Generator[tuple[Work, Any]]:
        if _job_code(function) != _job_code(function, source_on_disk):
            warn("The source changed during this run, so it goes on in one process.")
            yield from ThisProcess().map(function, shared, works, advance)
            return
        if works := list(works):
            with scratch_folder() as folder:
                write_shared((function, shared), folder / "shared")
                left = yield from self._map(_job_code(function), folder / "shared", works, advance)
            yield from ThisProcess().map(function, shared, left, advance)

    def _map(
        self, parents_code: str, shared: Path, works: list[Work], advance: Advance
    ) -> Generator[tuple[Work, Any], None, list[Work]]:
        setup = _WorkerSetup(parents_code, shared)
        spawn = multiprocessing.get_context("spawn")
        setups = [setup._replace(gpu=gpu, gpu_lock=spawn.Lock()) for gpu in self.gpu_slots]
        return_freed_memory()
        with ExitStack() as stack:
            pipes = [
                stack.enter_context(_worker(one))
                for one in islice(cycle(setups or [setup]), min(self.count, len(works)))
            ]
            return (yield from _hand_out(works, pipes, advance))


class _WorkerSetup(NamedTuple):
    parents_code: str  # a digest of the function's code, as the parent imported it
    shared: Path  # a pickle of the function and what all jobs share, read once the GPU is chosen
    gpu: str | None = None
    gpu_lock: Any = None


class _Reply(NamedTuple):
    kind: Literal["progress", "result", "error", "no GPU"]
    content: Any
    cpu_seconds: float = 0.0


def _hand_out(
    works: list[Work], pipes: list[Connection], advance: Advance
) -> Generator[tuple[Work, Any], None, list[Work]]:
    """A worker that cannot use its GPU retires. If all do, return the works that are left."""
    waiting = deque(works)
    idle = deque(pipes)
    running: dict[Connection, Work] = {}

    def keep_workers_busy() -> None:
        while waiting and idle:
            pipe = idle.popleft()
            running[pipe] = waiting.popleft()
            with _reporting_a_lost_worker():
                pipe.send(running[pipe])

    keep_workers_busy()
    while running:
        for pipe in cast(list[Connection], wait(list(running))):
            with _reporting_a_lost_worker():
                reply = pipe.recv()
            if reply.kind == "error":
                raise reply.content
            if reply.kind == "progress":
                advance(reply.content)
            elif reply.kind == "no GPU":
                _warn_once(reply.content)
                waiting.appendleft(running.pop(pipe))
                keep_workers_busy()
            else:
                finished = running.pop(pipe)
                idle.append(pipe)
                keep_workers_busy()  # first, so that the worker is busy while its result is stored
                yield finished._replace(cpu_seconds=reply.cpu_seconds), reply.content
                return_freed_memory()
    return list(waiting)


@cache
def _warn_once(message: str) -> None:
    warn(message)


@contextmanager
def _reporting_a_lost_worker() -> Iterator[None]:
    try:
        yield
    except (EOFError, OSError) as error:
        raise InputError(
            "A worker process failed to start or was killed, often for memory. Lower "
            "--threads or chunk_rows; finished work is cached."
        ) from error


@contextmanager
def _worker(setup: _WorkerSetup) -> Iterator[Connection]:
    """Start a worker and yield the pipe to it. Afterwards kill it, whatever it is doing."""
    pipe, workers_end = multiprocessing.Pipe()
    # Forking is unsafe beside OpenMP. A daemon cannot keep the program from ending.
    process = SpawnProcess(target=_serve, args=(setup, workers_end), daemon=True)
    try:
        # Ctrl-C cannot reach this thread: a worker left half started would crash.
        with workers_end, ThreadPoolExecutor(1) as sheltered:
            sheltered.submit(_start, process).result()
        yield pipe
    finally:
        if process.pid:
            process.kill()
            process.join()
        pipe.close()


def _start(process: SpawnProcess) -> None:
    # Ctrl-C is the parent's to handle. A worker inherits this thread's mask, for while it imports.
    if hasattr(signal, "pthread_sigmask"):  # Windows has none
        resource_tracker.ensure_running()  # left to `start`, this would clear the mask
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    # A worker must not run the user's script again, which may have no `__main__` guard.
    script = sys.modules["__main__"]
    sys.modules["__main__"] = ModuleType("__main__")
    # A worker takes on this process's start method, and cannot find one like joblib's `loky`.
    method = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method("spawn", force=True)
    try:
        process.start()
    finally:
        multiprocessing.set_start_method(method, force=True)
        sys.modules["__main__"] = script


def return_freed_memory() -> None:
    """Arrow and glibc keep what earlier work freed, which the other processes are about to need."""
    pa.default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _keep_freed_memory() -> None:
    """Each training step frees its tensors. Faulting their pages in again costs a tenth of it."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 32 << 20)
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 256 << 20)


_gpu_lock: Any = None


def _serve(setup: _WorkerSetup, pipe: Connection) -> None:
    """A worker's life: answer each job that arrives, until the parent kills it or is gone."""
    global _gpu_lock

    def leave() -> None:
        shutil.rmtree(setup.shared.parent, ignore_errors=True)
        os._exit(0)

    def leave_with_parent() -> None:
        cast(SpawnProcess, multiprocessing.parent_process()).join()
        leave()

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=leave_with_parent, daemon=True).start()
    _keep_freed_memory()
    if setup.gpu is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = setup.gpu  # CUDA reads this when it is first used
        _gpu_lock = setup.gpu_lock
    with suppress(EOFError, OSError):  # the pipe and the file go when the parent is killed
        function, shared = read_shared(setup.shared)
        while True:
            reply = _run_job(setup, function, shared, pipe.recv(), pipe)
            return_freed_memory()
            pipe.send(reply)
            del reply  # it may hold a whole network, and the next job needs the room
    leave()


def _run_job(
    setup: _WorkerSetup, function: JobFunction, shared: object, work: Work, pipe: Connection
) -> _Reply:
    def advance(amount: float) -> None:
        pipe.send(_Reply("progress", amount))

    try:
        if _job_code(function) != setup.parents_code:
            raise InputError(
                "The source changed during this run. Run again; finished work is cached."
            )
        if work.device == "cuda" and (problem := device_problem("cuda")):
            return _Reply("no GPU", f"Going on without a worker on GPU {setup.gpu}: {problem}.")
        started = time.process_time()
        result = do_work(function, shared, work, advance)
        return _Reply("result", result, time.process_time() - started)
    except Exception as error:
        error.add_note(f"In a worker process:\n{traceback.format_exc()}")
        return _Reply("error", error)


def _job_code(function: JobFunction, read: ReadSource = imported_source) -> str:
    return code_digest(function.__module__, read=read) if source_file(function.__module__) else ""


@contextmanager
def sole_use_of_gpu() -> Iterator[None]:
    """In a job: wait until no other job trains in this worker's slot of the GPU's memory."""
    with _gpu_lock or nullcontext():
        try:
            yield
        finally:
            torch.cuda.empty_cache()  # other processes need the memory next
