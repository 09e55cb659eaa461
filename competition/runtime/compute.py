"""The one helper that decides what is cached and where it runs. Stages only say what to compute."""

import multiprocessing
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar, cast

from competition.runtime.cache import Cache, Checkpoint, cache_key
from competition.runtime.cluster import connect
from competition.runtime.code_digests import code_digest
from competition.runtime.devices import booster_device, local_device, visible_gpus
from competition.runtime.jobs import Task, ThisProcess, Work, Workers, do_work
from competition.runtime.log import inform, progress
from competition.runtime.machine import memory_for_workers
from competition.runtime.scheduling import Needs, gpu_slots, schedule
from competition.runtime.stopwatch import Stopwatch
from competition.runtime.threads import thread_limit
from competition.runtime.workers import Processes, return_freed_memory

ROWS_WORTH_PROCESSES = 3000
ROWS_WORTH_SHORT_JOBS = 100_000
# Thread limits and liblinear's random numbers belong to the whole process, so runs take turns.
_one_run_at_a_time = threading.RLock()

Job = TypeVar("Job")
Result = TypeVar("Result")  # a dict of arrays, or of dicts of arrays


@dataclass(frozen=True)
class Compute:
    """A result's key digests the function's module, all that it imports, and its arguments."""

    cache: Cache = field(default_factory=lambda: Cache(None))
    cluster: Workers | None = None
    starts_processes: bool = False  # on this machine, if there is no cluster
    stopwatch: Stopwatch = field(default_factory=Stopwatch)
    threads: int = 1
    device: str = "cpu"  # this process's
    worker_device: str = "cpu"  # on a cluster, as the user asked: each worker settles its own
    booster_device: str = "cpu"

    def stage(self, name: str) -> AbstractContextManager[None]:
        """Log and record the time and memory of a block."""
        return self.stopwatch.stage(name)

    def cached(
        self, name: str, function: Callable[..., Result], *arguments: object, **unkeyed: object
    ) -> Result:
        """Call the function here, unless its result is cached. Keywords must not change it."""
        name = f"{name}-{self._key(function, arguments)}"
        entry = self.cache.load(name)
        self.stopwatch.note_entry(name, was_cached=entry is not None)
        if entry is None:
            entry = self.cache.store(name, cast(Any, function(*arguments, **unkeyed)))
        return cast(Result, entry)

    def map(
        self,
        label: str,
        function: Callable[[Any, Job, Task], Result],
        shared: object,
        jobs: Sequence[Job],
        needs: Needs = Needs(),  # noqa: B008
    ) -> Generator[Result]:
        """Yield `function(shared, job, task)` for each job, in order. Workers run the uncached.

        A job may have a `name`, for messages and its cache file, and a `cost`, for the time left.
        """
        shared_key = self._key(function, shared)
        works = [self._work(job, label, shared_key, place, needs) for place, job in enumerate(jobs)]
        uncached = {work.place for work in works if not self.cache.holds(work.entry_name)}
        workers, threads = self._choose_workers(label, len(works), len(uncached), needs)
        works = [work._replace(threads=threads) for work in works]
        missing = {work.place: work for work in works if work.place in uncached}
        for work in works:
            self.stopwatch.note_entry(work.entry_name, was_cached=work.place not in missing)
        early = {}  # results that came before their turn
        with (
            progress(label, sum(work.cost for work in missing.values())) as advance,
            closing(workers.map(function, shared, missing.values(), advance)) as finished,
            self.stopwatch.pool(label, needs.memory) as cpu_seconds,
        ):
            for work in works:
                while work.place in missing and work.place not in early:
                    done, result = next(finished)
                    cpu_seconds[done.place] = done.cpu_seconds
                    early[done.place] = self._keep(done, result)
                entry = early.pop(work.place, None) or self.cache.load(work.entry_name)
                if entry is None:  # it was damaged, or someone has emptied the cache
                    entry = self._keep(work, do_work(function, shared, work, lambda amount: None))
                yield cast(Result, entry)

    def _choose_workers(
        self, label: str, jobs: int, waiting: int, needs: Needs
    ) -> tuple[Workers, int | None]:
        """Return where the waiting jobs run, and each job's threads."""
        if self.cluster or not self.starts_processes or jobs == 1:
            return self.cluster or ThisProcess(), None
        slots = gpu_slots(visible_gpus(), needs) if needs.gpu and self.device == "cuda" else ()
        if waiting:
            return_freed_memory()
        chosen = schedule(jobs, needs, self.threads, memory_for_workers(), slots)
        if waiting:
            inform(f"  {label}: {chosen._replace(workers=min(chosen.workers, waiting))}.")
        return Processes(chosen.workers, slots), chosen.threads

    def _key(self, function: Callable[..., object], arguments: object) -> str:
        if not self.cache.folder:
            return ""
        return cache_key(code_digest(function.__module__), function.__qualname__, arguments)

    def _work(self, job: object, label: str, shared_key: str, place: int, needs: Needs) -> Work:
        name = getattr(job, "name", label)
        entry_name = f"{name.replace(' ', '_')}-{shared_key and cache_key(shared_key, job)}"
        checkpoint = None
        if self.cache.folder and not self.cluster:  # its workers share no disk with us
            checkpoint = Checkpoint(self.cache, f"checkpoint-{entry_name}-{self.device}")
        cost = getattr(job, "cost", 1)
        device = self.worker_device if needs.gpu else "cpu"
        return Work(job, name, place, entry_name, cost, device, checkpoint)

    def _keep(self, work: Work, result: Any) -> Any:
        entry = self.cache.store(work.entry_name, result)
        if work.checkpoint:
            work.checkpoint.discard()
        return entry

    def for_rows(self, rows: int, worth_processes: int = ROWS_WORTH_PROCESSES) -> "Compute":
        """Do without processes where starting them would cost more than they save."""
        return self if rows >= worth_processes else replace(self, starts_processes=False)

    def for_short_jobs(self, rows: int) -> "Compute":
        """With few rows, a stack's jobs together take hardly longer than reaching the workers."""
        return self if rows >= ROWS_WORTH_SHORT_JOBS else self.here()

    def here(self) -> "Compute":
        """Run every job in this process."""
        return replace(self, cluster=None, starts_processes=False, worker_device=self.device)


def can_start_processes(threads: int, device: str) -> bool:
    return not (device == "mps" or threads == 1 or multiprocessing.current_process().daemon)


@contextmanager
def open_compute(
    cache: Path | None, device: str, threads: int | None, cluster: str | None = None
) -> Iterator[Compute]:
    # On a cluster, `--device cuda` is about the workers.
    here = local_device("auto" if cluster and device == "cuda" else device)
    with _one_run_at_a_time, ExitStack() as stack:
        count = stack.enter_context(thread_limit(threads))
        yield Compute(
            cache=Cache(cache),
            cluster=stack.enter_context(connect(cluster, device)) if cluster else None,
            starts_processes=can_start_processes(count, here),
            threads=count,
            device=here,
            worker_device=device if cluster else here,
            booster_device=booster_device(here),
        )
