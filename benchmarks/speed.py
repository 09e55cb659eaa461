"""Pairs a second and peak memory of each stage, beside its baseline. Use an idle machine."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from benchmarks.common import parser, print_table, run_of
from competition.models import attention, gru
from competition.models.interface import Context
from competition.models.neural.scoring import scorer
from competition.models.neural.training import train
from competition.reading.sources import find_table
from competition.runtime.stopwatch import Stopwatch
from competition.runtime.threads import thread_limit
from competition.training.training_set import training_set

Row = list[object]


def timed(name: str, pairs: int, work: Callable[[], object], baseline: float | None = None) -> Row:
    stopwatch = Stopwatch()
    with stopwatch.stage(name):
        work()
    return row(name, pairs, *stopwatch.laps[name], baseline)


def row(name: str, pairs: int, seconds: float, peak_gib: float, baseline: float | None) -> Row:
    rate = pairs / max(seconds, 0.01)
    return [
        name,
        f"{seconds:.1f}",
        f"{rate:,.0f}",
        f"{peak_gib:.1f}",
        f"{rate / baseline:.1f}" if baseline else "",
    ]


def features(arguments: argparse.Namespace, baseline: float | None) -> Iterator[Row]:
    """The whole process, with Numba's cache warm."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "features.parquet")
        pairs = find_table(arguments.data, "train")
        command = [sys.executable, "run_all.py", "features", str(pairs), "--output", str(output)]
        command += ["--vectors", arguments.vectors] if arguments.vectors else []
        work = partial(subprocess.run, command, check=True)
        work()
        yield timed("`features`", pq.read_metadata(output).num_rows, work, baseline)


def networks(arguments: argparse.Namespace, baseline: float | None) -> Iterator[Row]:
    """On one core, the preset's networks against full padding."""
    with run_of(arguments) as (inputs, services):
        training = training_set(inputs.train, inputs.recipe, services.cache)
    device, vectors = "cpu", training.lexicon.network_vectors
    rows = np.arange(min(training.real, 40_000))
    pairs, labels = training.pairs.take(rows), training.labels[rows]
    context = Context(vectors, 0, device)
    for name, build in (("gru", gru.SiameseGRU), ("attention", attention.DecomposableAttention)):
        settings = getattr(inputs.recipe.settings, name).model_copy(update={"epochs": 1})
        fit = partial(train, build, settings)
        weights = fit(pairs.take(rows[:10_000]), labels[:10_000], context).weights  # warms up too
        started = time.perf_counter()
        fit(pairs.take(rows[: len(rows) // 2]), labels[: len(rows) // 2], context, pad_fully=True)
        padded = len(rows) // 2 / (time.perf_counter() - started)
        yield timed(f"`{name}` training", len(rows), partial(fit, pairs, labels, context), padded)
        score = scorer(build, settings, [weights], vectors, device)
        yield timed(f"`{name}` scoring, one fit", len(rows), partial(score, pairs))


def stages(arguments: argparse.Namespace, baseline: float | None) -> Iterator[Row]:
    """What the finished run in --out recorded."""
    metrics = json.loads((arguments.out / "metrics.json").read_bytes())
    train_rows, test_rows = (metrics["inputs"][role]["rows"] for role in ("train", "test"))
    for name, lap in metrics["stages"].items():
        if name.startswith("test"):
            yield row(name, test_rows, **lap, baseline=baseline)
        else:
            both = name in ("read", "graph", "outputs")
            yield row(name, train_rows + both * test_rows, **lap, baseline=None)


def main() -> None:
    parts = {part.__name__: part for part in (features, networks, stages)}
    options = parser(__doc__)
    options.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    options.add_argument(
        "--baseline", help="a script that prints a feature baseline's pairs a second"
    )
    arguments = options.parse_args()
    baseline = None
    if arguments.baseline:
        baseline = float(subprocess.check_output([sys.executable, arguments.baseline]))
        print(f"Baseline: {baseline:,.0f} pairs a second")
    rows: list[Row] = []
    for name in arguments.only:
        with thread_limit(1 if name == "networks" else None):
            rows += parts[name](arguments, baseline)
    print_table(["Stage", "Seconds", "Pairs a second", "Peak GiB", "Times its baseline"], rows)


if __name__ == "__main__":
    main()
