"""What the benchmarks share: their options, the test labels and Markdown tables."""

import argparse
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from itertools import chain
from pathlib import Path

import pandas as pd

from competition.inputs import RunInputs, open_run
from competition.options import Options
from competition.runtime.compute import Compute

PREDICTIONS = Path(__file__).with_name("predictions")

Row = list[object]  # of a table


def parser(description: str | None) -> argparse.ArgumentParser:
    """Give the options of the run being measured, so that its cached stages are found."""
    options = argparse.ArgumentParser(description=description)
    options.add_argument(
        "--data", type=Path, default=Path("data"), help="train, test and labels.csv"
    )
    options.add_argument("--test", type=Path, help="in place of the one in --data")
    options.add_argument("--vectors")
    options.add_argument("--preset")
    options.add_argument("--config", type=Path)
    options.add_argument("--out", type=Path, default=Options.out)
    options.add_argument("--cache", type=Path, default=Options.cache)
    return options


def run_of(arguments: argparse.Namespace) -> AbstractContextManager[tuple[RunInputs, Compute]]:
    chosen = {key: value for key, value in vars(arguments).items() if hasattr(Options, key)}
    return open_run(Options(**chosen))


def part_labels(data: Path, part: str) -> pd.DataFrame:
    """One part of `labels.csv`, whose `test_id` is the row of the test file. For reporting only."""
    labels = pd.read_csv(data / "labels.csv")
    return labels[labels["part"] == part]


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in chain([headings, ["---"] * len(headings)], rows):
        cells = (f"{cell:.4f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
    print()
