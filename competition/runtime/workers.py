"""The seam between the pipeline and where its independent jobs run."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from itertools import islice
from multiprocessing.connection import Connection
from multiprocessing.context import SpawnContext, SpawnProcess
from types import ModuleType
from typing import Any, Protocol, TypeVar

from competition.errors import InputError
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


class ThisProcess:
    """For a GPU, and for sets so small that starting processes would cost more than it saves."""

    def map(
        self, job: Job[Item], shared: object, items: Iterable[Item], advance: Advance
    ) -> Generator[tuple[Item, Any]]:
        for item in items:
            yield item, job(shared, item, advance)


@dataclass(frozen=True)
class Processes:
    """One process for each core: small networks gain little from a second thread."""

    threads: int

    def map(
        self, job: Job[Item], shared: object, items: Iterable[Item], advance: Advance
    ) -> Generator[tuple[Item, Any]]:
        threads_each = -(-self.threads // MAX_PROCESSES)
        count = self.threads // threads_each
        context = _Context()  # forking is unsafe beside OpenMP
        lifeline, held_end = context.Pipe(duplex=False)
        steps = context.SimpleQueue()
        pool = ProcessPoolExecutor(count, context, _start, (shared, threads_each, lifeline, steps))
        running: dict[Future[Any], Item] = {}
        waiting = iter(items)
        try:
            while True:
                for item in islice(waiting, count + 1 - len(running)):
                    running[pool.submit(_work, job, item)] = item
                if not running:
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
            if not running:
                pool.shutdown()
            held_end.close()
            pool.shutdown(cancel_futures=True)


class _Process(SpawnProcess):
    def start(self) -> None:
        """Start without running the user's script again, which may have no `__main__` guard."""
        script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:
            super().start()
        finally:
            sys.modules["__main__"] = script


class _Context(SpawnContext):
    Process = _Process


_worker_state: dict[str, Any] = {}


def _start(shared: object, threads: int, lifeline: Connection, steps: Any) -> None:
    def end_with_parent() -> None:
        lifeline.poll(None)  # returns when the parent closes its end, or is killed
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
    _worker_state.update(shared=shared, threads=threads, advance=steps.put)


def _work(job: Job[Item], item: Item) -> Any:
    with thread_limit(_worker_state["threads"]):
        return job(_worker_state["shared"], item, _worker_state["advance"])
