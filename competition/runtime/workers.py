"""Runs jobs in worker processes on this machine."""

import ctypes
import math
import multiprocessing
import os
import pickle
import platform
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    wait,
)
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from multiprocessing.connection import Connection
from multiprocessing.context import SpawnContext, SpawnProcess
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import pyarrow as pa
import torch

from competition.errors import InputError
from competition.runtime.code_digests import ReadSource, code_digest
from competition.runtime.imported import imported_source, source_file, source_on_disk
from competition.runtime.jobs import JobFunction, ThisProcess, Work, do_work
from competition.runtime.log import Advance, warn
from competition.runtime.threads import thread_limit

MAX_PROCESSES = 10  # each holds its own copy of the corpus
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


@dataclass(frozen=True)
class Processes:
    """One process for each core: small networks gain little from a second thread.

    With GPUs there are two for each card, so one tokenises, computes features or fits `ngram`
    while the other keeps the card busy.
    """

    threads: int
    cards: tuple[str, ...] = ()

    def map(
        self, function: JobFunction, shared: object, works: Iterable[Work], advance: Advance
    ) -> Generator[tuple[Work, Any]]:
        if _job_code(function) != _job_code(function, source_on_disk):
            warn("The source changed during this run, so it goes on in one process.")
            yield from ThisProcess().map(function, shared, works, advance)
            return
        if works := list(works):
            # Sent through the pipe that starts a worker, this would block if the worker died.
            with tempfile.TemporaryDirectory() as folder:
                with Path(folder, "shared").open("wb") as file:
                    pickle.dump(shared, file, pickle.HIGHEST_PROTOCOL)
                yield from self._map(function, Path(folder, "shared"), works, advance)

    def _map(
        self, function: JobFunction, shared: Path, works: Iterable[Work], advance: Advance
    ) -> Generator[tuple[Work, Any]]:
        count = 2 * len(self.cards) or self.threads // math.ceil(self.threads / MAX_PROCESSES)
        _return_freed_memory()
        context = _Context()  # forking is unsafe beside OpenMP
        lifeline, held_end = context.Pipe(duplex=False)
        steps, started = context.SimpleQueue(), context.Value("i", 0)
        card_locks = [(card, context.Lock()) for card in self.cards]
        setup = _WorkerSetup(
            shared, max(self.threads // count, 1), lifeline, steps, card_locks, started
        )
        pool = ProcessPoolExecutor(count, context, _start, (setup,))
        running: dict[Future[Any], Work] = {}
        waiting = iter(works)
        try:
            while True:
                for work in islice(waiting, count + 1 - len(running)):
                    running[_submit(pool, function, work)] = work
                if not running:
                    return
                done, _ = wait(running, timeout=0.5, return_when=FIRST_COMPLETED)
                while not steps.empty():
                    advance(steps.get())
                for future in done:
                    yield running.pop(future), future.result()
        except BrokenProcessPool as error:
            raise InputError(
                "A worker process failed to start or was killed, often for memory. Lower "
                "--threads or chunk_rows; finished work is cached."
            ) from error
        finally:
            held_end.close()
            pool.shutdown(cancel_futures=True)


def _submit(pool: ProcessPoolExecutor, function: JobFunction, work: Work) -> Future[Any]:
    """Submit from a thread that Ctrl-C cannot reach: a worker left half started would crash."""
    with ThreadPoolExecutor(1) as sheltered:
        return sheltered.submit(
            lambda: pool.submit(_run_in_worker, function, _job_code(function), work)
        ).result()


def _return_freed_memory() -> None:
    """Arrow and glibc keep what earlier stages freed, which the workers are about to need."""
    pa.default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _keep_freed_memory() -> None:
    """Each training step frees its tensors. Faulting their pages in again costs a tenth of it."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 32 << 20)
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 256 << 20)


class _Process(SpawnProcess):
    def start(self) -> None:
        """Start without running the user's script again, which may have no `__main__` guard."""
        script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        # Ctrl-C is the parent's to handle, also while a worker is still importing.
        mask = getattr(signal, "pthread_sigmask", lambda how, signals: None)  # Windows has none
        earlier = mask(getattr(signal, "SIG_BLOCK", 0), {signal.SIGINT})
        # A worker takes on this process's start method, and cannot find one like joblib's `loky`.
        method = multiprocessing.get_start_method(allow_none=True)
        multiprocessing.set_start_method("spawn", force=True)
        try:
            super().start()
        finally:
            multiprocessing.set_start_method(method, force=True)
            mask(getattr(signal, "SIG_SETMASK", 0), earlier)
            sys.modules["__main__"] = script


class _Context(SpawnContext):
    Process = _Process


class _WorkerSetup(NamedTuple):
    shared: Path  # a pickle of what all jobs share
    threads: int
    lifeline: Connection  # closes when the parent ends
    steps: Any  # a queue of amounts of progress
    card_locks: list[tuple[str, Any]]  # each card, and a lock on it
    started: Any  # counts the processes that have started, to deal the cards out


_setup: _WorkerSetup
_shared: object
_card_lock: Any = None


def _start(setup: _WorkerSetup) -> None:
    global _setup, _shared, _card_lock

    def end_with_parent() -> None:
        setup.lifeline.poll(None)  # returns when the parent closes its end, or is killed
        shutil.rmtree(setup.shared.parent, ignore_errors=True)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
    _setup = setup
    _keep_freed_memory()
    if setup.card_locks:
        with setup.started.get_lock():
            card, _card_lock = setup.card_locks[setup.started.value % len(setup.card_locks)]
            setup.started.value += 1
        os.environ["CUDA_VISIBLE_DEVICES"] = card  # CUDA reads this when it is first used
    # The file is gone if the jobs ended before this worker was ready.
    with suppress(FileNotFoundError), setup.shared.open("rb") as file:
        _shared = pickle.load(file)


def _job_code(function: JobFunction, read: ReadSource = imported_source) -> str:
    return code_digest(function.__module__, read=read) if source_file(function.__module__) else ""


def _run_in_worker(function: JobFunction, parents_code: str, work: Work) -> Any:
    if _job_code(function) != parents_code:
        raise InputError("The source changed during this run. Run again; finished work is cached.")
    with thread_limit(_setup.threads):
        return do_work(function, _shared, work, _setup.steps.put)


@contextmanager
def sole_use_of_card() -> Iterator[None]:
    """In a job: wait until no other job trains on this worker's GPU, whose memory is short."""
    if _card_lock is None:
        yield
        return
    with _card_lock:
        try:
            yield
        finally:
            torch.cuda.empty_cache()
