"""What stages work with, as opposed to what they work on."""

import multiprocessing
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from competition.runtime.cache import Cache, CachedBytes
from competition.runtime.cluster import connect
from competition.runtime.devices import booster_device, cards, local_device
from competition.runtime.stopwatch import Stopwatch
from competition.runtime.threads import thread_limit
from competition.runtime.workers import Processes, ThisProcess, Workers

ROWS_WORTH_PROCESSES = 3000
# Thread limits and liblinear's random numbers belong to the whole process, so runs take turns.
_one_run_at_a_time = threading.RLock()


@dataclass(frozen=True)
class Services:
    cache: Cache
    workers: Workers
    stopwatch: Stopwatch
    threads: int
    device: str  # this process's
    worker_device: str  # on a cluster, as the user asked: each worker settles it for itself
    booster_device: str
    checkpoints: Cache  # keeps nothing on a cluster, whose workers share no disk

    def checkpoint(self, name: str) -> CachedBytes | None:
        kept = CachedBytes(self.checkpoints, f"checkpoint-{name}-{self.device}")
        return kept if self.checkpoints.folder else None

    def for_rows(self, rows: int) -> "Services":
        """Do without processes where starting them would cost more than they save."""
        few = rows < ROWS_WORTH_PROCESSES and isinstance(self.workers, Processes)
        return replace(self, workers=ThisProcess()) if few else self


def local_workers(threads: int, device: str) -> Workers:
    if device == "mps" or threads == 1 or multiprocessing.current_process().daemon:
        return ThisProcess()
    return Processes(threads, cards() if device == "cuda" else ())


@contextmanager
def open_services(
    cache: Path | None, device: str, threads: int | None, cluster: str | None = None
) -> Iterator[Services]:
    # On a cluster, `--device cuda` speaks of the workers.
    here = local_device("auto" if cluster and device == "cuda" else device)
    with _one_run_at_a_time, ExitStack() as stack:
        count = stack.enter_context(thread_limit(threads))
        workers = (
            stack.enter_context(connect(cluster, device)) if cluster else local_workers(count, here)
        )
        yield Services(
            cache=Cache(cache),
            workers=workers,
            stopwatch=Stopwatch(),
            threads=count,
            device=here,
            worker_device=device if cluster else here,
            booster_device=booster_device(here),
            checkpoints=Cache(None if cluster else cache),
        )
