"""What stages work with, as opposed to what they work on."""

import multiprocessing
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from competition.runtime.cache import Cache
from competition.runtime.cluster import connect
from competition.runtime.devices import local_device
from competition.runtime.stopwatch import Stopwatch
from competition.runtime.threads import thread_limit
from competition.runtime.workers import Processes, ThisProcess, Workers

ROWS_WORTH_PROCESSES = 3000


@dataclass(frozen=True)
class Services:
    cache: Cache
    workers: Workers
    stopwatch: Stopwatch
    threads: int
    device: str  # this process's
    worker_device: str  # as the user asked, which each worker settles for itself

    def for_rows(self, rows: int) -> "Services":
        """Do without processes where starting them would cost more than they save."""
        few = rows < ROWS_WORTH_PROCESSES and isinstance(self.workers, Processes)
        return replace(self, workers=ThisProcess()) if few else self


@contextmanager
def open_services(
    cache: Path | None, device: str, threads: int | None, cluster: str | None = None
) -> Iterator[Services]:
    # On a cluster, `--device cuda` speaks of the workers.
    here = local_device("auto" if cluster and device == "cuda" else device)
    with ExitStack() as stack:
        count = stack.enter_context(thread_limit(threads))
        workers: Workers
        if cluster:
            workers = stack.enter_context(connect(cluster, device))
        elif here == "cuda" or count == 1 or multiprocessing.current_process().daemon:
            workers = ThisProcess()
        else:
            workers = Processes(count)
        yield Services(Cache(cache), workers, Stopwatch(), count, here, device)
