"""Pairs a second and peak memory of each stage, beside its baseline. Use an idle machine."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.baseline import pairs_a_second
from benchmarks.common import Row, parser, print_table, run_of
from competition import Model
from competition.models.base import attention, gru
from competition.models.interface import Context
from competition.models.neural.training import train
from competition.reading.input_files import InputFile, find_table
from competition.reading.layout import Reading
from competition.reading.pairs import PairTable, read_pairs
from competition.reading.vector_files import read_vectors
from competition.reading.vector_sources import find_vectors
from competition.runtime.stopwatch import Stopwatch
from competition.runtime.threads import thread_limit
from competition.training.dataset import build_dataset


def timed(name: str, pairs: int, work: Callable[[], object], baseline: float | None = None) -> Row:
    stopwatch = Stopwatch()
    with stopwatch.stage(name):
        work()
    cost = stopwatch.stages[name]
    return row(name, pairs, cost.seconds, cost.peak_gib, baseline)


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


def predict(arguments: argparse.Namespace, baseline: float | None) -> Iterator[Row]:
    """The whole process, for the test file's --last rows and then for one pair."""
    command = [sys.executable, "run_all.py", "predict", "--model", str(arguments.out / "model")]
    pairs = _last_test_pairs(arguments)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "pairs.parquet")
        pq.write_table(pa.table({"question1": pairs.question1, "question2": pairs.question2}), path)
        work = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
        one_pair = partial(work, [*command, "--pair", "Why is the sky blue?", "Is the sea blue?"])
        one_pair()
        yield timed("`predict`", len(pairs), partial(work, [*command, str(path)]), baseline)
    started = sum(os.times()[2:4])
    one_pair()
    yield ["`predict --pair`, in CPU-seconds", f"{sum(os.times()[2:4]) - started:.1f}", "", "", ""]


def _last_test_pairs(arguments: argparse.Namespace) -> PairTable:
    source = InputFile(arguments.test) if arguments.test else find_table(arguments.data, "test")
    pairs = read_pairs(source, Reading())
    return pairs.take(np.arange(len(pairs))[-arguments.last :])


def networks(arguments: argparse.Namespace, baseline: float | None) -> Iterator[Row]:
    """The preset's networks, on one core."""
    with run_of(arguments) as (inputs, compute):
        training = build_dataset(inputs.train, inputs.train_only, inputs.recipe, compute)
    device = "cpu"
    vectors = training.lexicon.network_vectors
    rows = np.arange(min(training.labelled_count, 40_000))
    pairs, labels = training.pairs.take(rows), training.labels[rows]
    context = Context(vectors, 0, device)
    for name, build in (("gru", gru.SiameseGRU), ("attention", attention.DecomposableAttention)):
        settings = getattr(inputs.recipe.settings, name).model_copy(update={"epochs": 1})
        fit = partial(train, build, settings)
        fit(pairs.take(rows[:10_000]), labels[:10_000], context)  # warms up
        yield timed(f"`{name}` training", len(rows), partial(fit, pairs, labels, context))


def startup(arguments: argparse.Namespace, baseline: float | None) -> Iterator[Row]:
    """What `trimmed_imports` saves a short command. Each figure is the best of three."""
    loading = "import competition.serving.choice"
    quickly = (
        f"from competition.cli.startup import trimmed_imports\nwith trimmed_imports(): {loading}"
    )
    for name, code in {"plain imports": loading, "trimmed imports": quickly}.items():
        start = partial(subprocess.run, [sys.executable, "-c", code], check=True)
        yield min((timed(name, 1, start) for _ in range(3)), key=lambda row: float(str(row[1])))


def products(arguments: argparse.Namespace, baseline: float | None) -> Iterator[Row]:
    """The starter's scoring, with its dense layers through MKL and through oneDNN."""
    test = _last_test_pairs(arguments)
    pairs = list(zip(test.question1[:1000].to_pylist(), test.question2.to_pylist(), strict=False))
    for library, chosen in {"MKL": False, "oneDNN": True}.items():
        with mock.patch("competition.models.neural.products.onednn_is_faster", return_value=chosen):
            starter = Model.starter(device="cpu")
            starter.predict(pairs[:50])  # loads the networks
        yield timed(f"The starter through {library}", len(pairs), partial(starter.predict, pairs))


def stages(arguments: argparse.Namespace, baseline: float | None) -> Iterator[Row]:
    """What the finished run in --out recorded."""
    metrics = json.loads((arguments.out / "metrics.json").read_bytes())
    train_rows, test_rows = (metrics["inputs"][role]["rows"] for role in ("train", "test"))
    for name, cost in metrics["stages"].items():
        if name.startswith("test"):
            yield row(name, test_rows, cost["seconds"], cost["peak_gib"], baseline)
        else:
            has_both = name in ("read", "graph", "outputs")
            rows = train_rows + test_rows if has_both else train_rows
            yield row(name, rows, cost["seconds"], cost["peak_gib"], None)


def main() -> None:
    every = (features, predict, networks, startup, products, stages)
    parts = {part.__name__: part for part in every}
    options = parser(__doc__)
    options.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    options.add_argument("--last", type=int, default=500_000, help="test pairs to time")
    arguments = options.parse_args()
    pairs = read_pairs(find_table(arguments.data, "train"), Reading())
    source = find_vectors(arguments.vectors, arguments.data)
    baseline = pairs_a_second(pairs, read_vectors(source, [])) if source else None
    print(f"Baseline: {baseline:,.0f} pairs a second" if baseline else "No vectors, so no baseline")
    rows: list[Row] = []
    for name in arguments.only:
        with thread_limit(1 if name == "networks" else None):
            rows += parts[name](arguments, baseline)
    print_table(["Stage", "Seconds", "Pairs a second", "Peak GiB", "Times its baseline"], rows)


if __name__ == "__main__":
    main()
