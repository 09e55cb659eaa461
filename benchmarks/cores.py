"""Project the finished run in --out to more cores, by replaying its jobs through the scheduler.

The run must have had an idle machine with two cores and an empty cache. A job's gain from a second
thread is measured here, and extended to more threads by Amdahl's law.
"""

import heapq
import json
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import Row, parser, print_table
from benchmarks.gpu_check import made_up_problem, save_backbone
from competition.models.base import gru, transformer
from competition.models.interface import Context
from competition.models.pretrained.backbone import read_backbone
from competition.models.stacking.boosters import LightGBM, Rows
from competition.runtime.scheduling import GIB, Needs, schedule
from competition.runtime.stopwatch import PoolCost
from competition.runtime.threads import thread_limit

RECORDED_CORES = 2


def gain_of_two_threads(work: Callable[[], object]) -> float:
    seconds = []
    for threads in (2, 1, 2):  # the first call warms up
        with thread_limit(threads):
            started = time.perf_counter()
            work()
            seconds.append(time.perf_counter() - started)
    return float(np.clip(seconds[1] / seconds[2], 1, 2))


def measure_gains() -> dict[str, float]:
    pairs, labels, vectors = made_up_problem(20_000)
    with tempfile.TemporaryDirectory() as folder:
        backbone = read_backbone(Path(save_backbone(Path(folder), width=384)), True)
    context = Context(vectors, 0, "cpu", backbone=backbone)
    tuning = transformer.Settings(epochs=1, batch_size=32, most_pairs=640, tune_vectors=False)
    inputs = np.random.default_rng(0).random((100_000, 190), np.float32)
    rows = Rows(inputs, (inputs[:, :20].mean(axis=1) > 0.5).astype(int))
    works: dict[str, Callable[[], object]] = {
        "word models": partial(gru.fit, gru.Settings(epochs=2), pairs, labels, context),
        "transformer": partial(transformer.fit, tuning, pairs, labels, context),
        "boosters": partial(LightGBM.fit, LightGBM.Settings(rounds=60), rows, None, 0, "cpu"),
    }
    return {name: gain_of_two_threads(work) for name, work in works.items()}


def replayed(pool: PoolCost, gain: float, cores: int, memory: int) -> float:
    """Return the seconds until the last job ends, if each goes to the first free worker."""
    chosen = schedule(len(pool.job_cpu_seconds), Needs(pool.job_memory), cores, memory)
    serial = 2 / gain - 1
    slowness = serial + (1 - serial) / chosen.threads
    free_at = [0.0] * chosen.workers
    for seconds in pool.job_cpu_seconds:
        heapq.heapreplace(free_at, free_at[0] + seconds * slowness)
    return max(free_at)


def projected(
    stage: str, cost: dict[str, Any], gains: dict[str, float], cores: int, memory: int
) -> float:
    pools = [PoolCost(**pool) for pool in cost["pools"]]
    # Outside its pools, the stage's wall time and CPU time show how much was serial.
    wall = cost["seconds"] - sum(pool.seconds for pool in pools)
    cpu = cost["cpu_seconds"] - sum(pool.own_cpu_seconds for pool in pools)
    parallel = float(np.clip(2 * (cpu - wall), 0, 2 * max(wall, 0)))
    seconds = wall - parallel / RECORDED_CORES + parallel / cores
    for pool in pools:
        gain = gains.get(pool.label) or gains.get(stage) or gains["word models"]
        # What the replay does not explain, such as starting the workers, stays as it is.
        overhead = pool.seconds - replayed(pool, gain, RECORDED_CORES, 1000 * GIB)
        seconds += max(overhead, 0) + replayed(pool, gain, cores, memory)
    return seconds


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--cores", type=int, nargs="+", default=[2, 4, 8, 16])
    options.add_argument("--free-gib", type=float, default=20, help="for the workers")
    arguments = options.parse_args()
    metrics = json.loads((arguments.out / "metrics.json").read_bytes())
    if metrics["threads"] != RECORDED_CORES:
        options.error(f"the run must have used {RECORDED_CORES} threads")
    gains = measure_gains()
    print_table(
        ["Job", "Gain from a second thread"], ([name, f"{one:.2f}"] for name, one in gains.items())
    )

    memory = int(arguments.free_gib * GIB)
    minutes = {
        stage: [projected(stage, cost, gains, cores, memory) / 60 for cores in arguments.cores]
        for stage, cost in metrics["stages"].items()
    }
    minutes["All"] = np.sum(list(minutes.values()), axis=0).tolist()
    rows: list[Row] = [[stage, *(f"{one:.1f}" for one in row)] for stage, row in minutes.items()]
    print_table(["Projected minutes", *(f"{cores} cores" for cores in arguments.cores)], rows)


if __name__ == "__main__":
    main()
