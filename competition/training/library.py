"""`competition.train`."""

import os
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from competition.reading.arguments import table_source
from competition.reading.groups import read_training
from competition.reading.layout import ColumnNames, Reading, parse_columns
from competition.reading.vector_sources import find_vectors
from competition.runtime.services import open_services
from competition.scoring.model import Device, Model
from competition.settings import chosen_settings
from competition.training.recipe import Choices, default_preset, prepare
from competition.training.text_model import train_text_model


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
    chosen, reading = chosen_settings(config, models), Reading(encoding, parse_columns(columns))
    source = table_source(pairs, reading)
    with open_services(None if cache is None else Path(cache), device, threads) as services:
        data = read_training(source, reading)
        found = find_vectors(None if vectors is None else os.fspath(vectors), None)
        preset = preset or default_preset(services.device)
        table, recipe = prepare(data, source, Choices(preset, chosen, found, seed), services)
        return train_text_model(table, recipe, services.for_rows(len(table))).model(device)
