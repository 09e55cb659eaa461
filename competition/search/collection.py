"""A collection of questions as a table: `question`, perhaps `id`, and the user's other columns."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from competition.errors import InputError
from competition.reading.arguments import question_table
from competition.reading.block import TEXT, cell_text
from competition.reading.layout import OTHER, ColumnNames, Reading, parse_columns
from competition.scoring.catalogue import free_names


class AlreadyRead(NamedTuple):
    """Marks a table from `read_questions`, which the command line passes to the Python API."""

    table: pa.Table


def as_collection(given: Any, ids: Iterable[object] | None, columns: ColumnNames) -> pa.Table:
    if isinstance(given, AlreadyRead):
        return given.table
    reading = Reading(columns=parse_columns(columns))
    table = question_table(given, reading, ("id",) if ids is None else (), keep_others=True)
    if ids is not None:
        texts = pa.array(map(cell_text, ids), TEXT)
        if len(texts) != len(table):
            raise InputError("There must be as many ids as questions.")
        table = table.append_column("id", texts)
    return table


def other_columns(table: pa.Table) -> dict[str, str]:
    """Map the names of the user's own columns to their names in the table."""
    return {name.removeprefix(OTHER): name for name in table.column_names if name[0] == OTHER}


def given_columns(given: Any, table: pa.Table, added: Iterable[str]) -> pd.DataFrame:
    """Return the user's rows, with a prefix on any column named like one that will be `added`."""
    own = [role for role in ("id", "question") if role in table.column_names]
    others = other_columns(table)
    names = own + free_names(others, [*own, *added], "input_")
    rows = table.select([*own, *others.values()]).rename_columns(names).to_pandas().fillna("")
    return rows.set_axis(given.index) if isinstance(given, pd.DataFrame | pd.Series) else rows
