"""Each stage's time and peak memory."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import psutil

from competition.runtime.log import inform

SAMPLE_SECONDS = 0.2


class PoolCost(NamedTuple):
    """Some jobs that worker processes ran. `benchmarks.cores` replays these for other machines."""

    label: str
    seconds: float
    own_cpu_seconds: float  # of this process, meanwhile
    job_cpu_seconds: list[float]  # in the order in which they were handed out
    job_memory: int


class StageCost(NamedTuple):
    seconds: float
    peak_gib: float
    cached_share: float = 0.0  # of its results, that an earlier run had left in the cache
    cpu_seconds: float = 0.0  # of this process
    pools: tuple[PoolCost, ...] = ()


class Stopwatch:
    def __init__(self) -> None:
        self.stages: dict[str, StageCost] = {}
        self._was_cached: dict[str, bool] = {}  # of each cache entry, when this run first met it
        self.pools: list[PoolCost] = []

    def note_entry(self, name: str, was_cached: bool) -> None:
        self._was_cached.setdefault(name, was_cached)

    @contextmanager
    def pool(self, label: str, job_memory: int) -> Iterator[dict[int, float]]:
        """Yield a dict to put each job's CPU seconds in, under its place."""
        started, started_cpu = time.perf_counter(), time.process_time()
        jobs: dict[int, float] = {}
        try:
            yield jobs
        finally:
            if any(jobs.values()):
                seconds = round(time.perf_counter() - started, 2)
                own = round(time.process_time() - started_cpu, 2)
                in_order = [round(jobs[place], 2) for place in sorted(jobs)]
                self.pools.append(PoolCost(label, seconds, own, in_order, job_memory))

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        inform(f"Starting stage {len(self.stages) + 1}: {name}")
        started = time.perf_counter()
        started_cpu = time.process_time()
        earlier_pools = len(self.pools)
        earlier_entries = len(self._was_cached)
        with memory_samples(lambda one: one.memory_info().rss, SAMPLE_SECONDS) as samples:
            yield
        peak = max(samples) / 2**30
        entries = list(self._was_cached.values())[earlier_entries:]
        share = sum(entries) / max(len(entries), 1)
        cost = StageCost(
            seconds=round(time.perf_counter() - started, 2),
            peak_gib=round(peak, 2),
            cached_share=share,
            cpu_seconds=round(time.process_time() - started_cpu, 2),
            pools=tuple(self.pools[earlier_pools:]),
        )
        self.stages[name] = cost
        origin = {0.0: "", 1.0: ", from the cache"}.get(share, ", partly from the cache")
        inform(f"{name}: {cost.seconds:.1f} s, {cost.peak_gib:.1f} GiB{origin}")


@contextmanager
def memory_samples(
    bytes_of: Callable[[psutil.Process], int], every_seconds: float
) -> Iterator[list[int]]:
    """Yield a list that gains the bytes of this process and its workers, until the block ends."""
    samples = [_memory(bytes_of)]
    done = threading.Event()

    def sample() -> None:
        while not done.wait(every_seconds):
            samples.append(_memory(bytes_of))

    threading.Thread(target=sample, daemon=True).start()
    try:
        yield samples
    finally:
        done.set()
    samples.append(_memory(bytes_of))


def _memory(bytes_of: Callable[[psutil.Process], int]) -> int:
    process = psutil.Process()
    total = 0
    for one in [process, *process.children(recursive=True)]:
        with suppress(psutil.Error):  # a worker may end at any moment
            total += bytes_of(one)
    return total
