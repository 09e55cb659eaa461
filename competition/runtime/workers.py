"""The seam between the pipeline and where its independent jobs run."""

import ctypes
import os
import pickle
import platform
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    wait,
)
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from multiprocessing.connection import Connection
from multiprocessing.context import SpawnContext, SpawnProcess
from multiprocessing.reduction import ForkingPickler
from types import ModuleType
from typing import Any, NamedTuple, Protocol, TypeVar

import pyarrow as pa
import torch

from competition.errors import InputError
from competition.runtime.code_digests import ReadSource, code_digest
from competition.runtime.imported import imported_source, source_file, source_on_disk
from competition.runtime.terminal import warn
from competition.runtime.threads import thread_limit

Item = TypeVar("Item")
Advance = Callable[[float], None]
# Takes what all jobs share, its own item, and a function to report each step of progress to.
Job = Callable[[Any, Item, Advance], Any]

MAX_PROCESSES = 10  # each holds its own copy of the corpus


class Workers(Protocol):
    def map(
        self, job: Job[Item], shared: object, items: Iterable[Item], advance: Advance
    ) -> Generator[tuple[Item, Any]]:
        """Yield each item with its result as it finishes. `shared` travels once to each worker."""


def as_shares(advance: Advance, total: float) -> Callable[[float], None]:
    """Take reports of the share of a job that is done, and pass on the steps between them."""
    reported = 0.0

    def report(share: float) -> None:
        nonlocal reported
        advance((share - reported) * total)
        reported = share

    return report


class ThisProcess:
    """For one core, and for sets so small that starting processes would cost more than it saves."""

    def map(
        self, job: Job[Item], shared: object, items: Iterable[Item], advance: Advance
    ) -> Generator[tuple[Item, Any]]:
        for item in items:
            yield item, job(shared, item, advance)


@dataclass(frozen=True)
class Processes:
    """One process for each core: small networks gain little from a second thread.

    With GPUs there are two for each card, so one tokenises, computes features or fits `ngram`
    while the other keeps the card busy.
    """

    threads: int
    cards: tuple[str, ...] = ()

    def map(
        self, job: Job[Item], shared: object, items: Iterable[Item], advance: Advance
    ) -> Generator[tuple[Item, Any]]:
        if _job_code(job) != _job_code(job, source_on_disk):
            warn("The source changed during this run, so it goes on in one process.")
            yield from ThisProcess().map(job, shared, items, advance)
            return
        count = 2 * len(self.cards) or self.threads // -(-self.threads // MAX_PROCESSES)
        _return_freed_memory()
        context = _Context()  # forking is unsafe beside OpenMP
        lifeline, held_end = context.Pipe(duplex=False)
        steps, started = context.SimpleQueue(), context.Value("i", 0)
        turns = [(card, context.Lock()) for card in self.cards]
        setting = _Setting(shared, max(self.threads // count, 1), lifeline, steps, turns, started)
        pool = ProcessPoolExecutor(count, context, _start, (setting,))
        running: dict[Future[Any], Item] = {}
        waiting = iter(items)
        try:
            while True:
                for item in islice(waiting, count + 1 - len(running)):
                    running[_submit(pool, job, item)] = item
                if not running:
                    pool.shutdown()
                    return
                done, _ = wait(running, timeout=0.5, return_when=FIRST_COMPLETED)
                while not steps.empty():
                    advance(steps.get())
                for future in done:
                    yield running.pop(future), future.result()
        except BrokenProcessPool as error:
            raise InputError(
                "A worker process was killed, probably for memory. Lower --threads or "
                "chunk_rows; finished work is cached."
            ) from error
        finally:
            held_end.close()
            pool.shutdown(cancel_futures=True)


def _submit(pool: ProcessPoolExecutor, job: Job[Item], item: Item) -> Future[Any]:
    """Submit from a thread that Ctrl-C cannot reach: a worker left half started would crash."""
    with ThreadPoolExecutor(1) as sheltered:
        return sheltered.submit(lambda: pool.submit(_work, job, _job_code(job), item)).result()


def _return_freed_memory() -> None:
    """Arrow and glibc keep what earlier stages freed, which the workers are about to need."""
    pa.default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


class _Process(SpawnProcess):
    def start(self) -> None:
        """Start without running the user's script again, which may have no `__main__` guard."""
        script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        # Ctrl-C is the parent's to handle, also while a worker is still importing.
        mask = getattr(signal, "pthread_sigmask", lambda how, signals: None)  # Windows has none
        earlier = mask(getattr(signal, "SIG_BLOCK", 0), {signal.SIGINT})
        try:
            super().start()
        finally:
            mask(getattr(signal, "SIG_SETMASK", 0), earlier)
            sys.modules["__main__"] = script

    def __reduce__(self) -> tuple[Any, ...]:
        """Travel as plain bytes, or the next worker would wait while this one imports PyTorch."""
        plain = SpawnProcess.__new__(SpawnProcess)
        vars(plain).update(vars(self))
        return pickle.loads, (bytes(ForkingPickler.dumps(plain)),)


class _Context(SpawnContext):
    Process = _Process


class _Setting(NamedTuple):
    shared: object
    threads: int
    lifeline: Connection
    steps: Any
    turns: list[tuple[str, Any]]  # each card, and a lock on it
    started: Any  # how many processes have


_setting: _Setting
_turn: Any = None


def _start(setting: _Setting) -> None:
    global _setting, _turn

    def end_with_parent() -> None:
        setting.lifeline.poll(None)  # returns when the parent closes its end, or is killed
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
    _setting = setting
    if setting.turns:
        with setting.started.get_lock():
            card, _turn = setting.turns[setting.started.value % len(setting.turns)]
            setting.started.value += 1
        os.environ["CUDA_VISIBLE_DEVICES"] = card  # CUDA reads this when it is first used


def _job_code(job: Job[Item], read: ReadSource = imported_source) -> str:
    return code_digest(job.__module__, read=read) if source_file(job.__module__) else ""


def _work(job: Job[Item], parents_code: str, item: Item) -> Any:
    if _job_code(job) != parents_code:
        raise InputError("The source changed during this run. Run again; finished work is cached.")
    with thread_limit(_setting.threads):
        return job(_setting.shared, item, _setting.steps.put)


@contextmanager
def sole_use_of_card() -> Iterator[None]:
    """In a job: wait until no other job trains on this worker's GPU, whose memory is short."""
    if _turn is None:
        yield
        return
    with _turn:
        try:
            yield
        finally:
            torch.cuda.empty_cache()
