"""Training from Python."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from competition.kaggle.inputs import open_run
from competition.options import Options
from competition.pipeline import run_stages
from competition.reading.layout import ColumnNames
from competition.scoring.model import Device, Model


def train(
    pairs: Any,
    *,
    preset: str | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    vectors: str | PathLike[str] | None = None,
    seed: int = 0,
    models: Iterable[str] | None = None,
    columns: ColumnNames = None,
    encoding: str = "utf-8",
    device: Device = "auto",
    threads: int | None = None,
    cache: str | PathLike[str] | None = None,
) -> Model:
    """Train on a DataFrame, an Arrow table, records or a file of labelled pairs.

    With a `group` among the `columns`, the rows are questions in groups that mean the same.
    The arguments mean what the command line's options do, and `config` may be a dict. Without a
    `cache` folder, nothing is written. Progress goes to the logger named `competition`.
    """
    options = Options(
        train=pairs,
        preset=preset,
        config=config,
        vectors=vectors,
        seed=seed,
        models=models,
        columns=columns,
        encoding=encoding,
        device=device,
        threads=threads,
        cache=Path(cache) if cache else None,
    )
    with open_run(options) as (inputs, compute):
        return run_stages(inputs, "none", compute).model(device)
