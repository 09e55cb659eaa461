"""The user's own feature columns, joined to the pairs by id."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from competition.errors import InputError
from competition.features.arrays import Array, Columns
from competition.features.tokens import flags
from competition.reading.input_files import InputFile
from competition.reading.layout import OTHER, UNNAMED, Layout, Reading
from competition.reading.memory import Frame
from competition.reading.pairs import PairTable
from competition.reading.questions import table_source
from competition.reading.tables import read_table

_SPELLINGS = {"true": "1", "false": "0", "": "nan", "na": "nan", "null": "nan", "none": "nan"}


class Extra(NamedTuple):
    train: Columns
    test: Columns  # the same names, in the same order
    folds: list[Array] = []  # of each file with a `fold` column, as another run's `oof.parquet` has
    test_sources: dict[str, str] = {}  # the file that each test column came from


def in_twos(extra: Sequence[Any] | None) -> list[tuple[Any, Any]]:
    """Take a training and a test table, any number of times: as tuples, or one after another."""
    if extra and all(isinstance(one, tuple) for one in extra):
        extra = [table for tables in extra for table in tables]
    tables = list(extra or ())
    if len(tables) % 2:
        raise InputError(
            "--extra takes two files each time: one of training pairs, and one of test pairs."
        )
    return list(zip(tables[::2], tables[1::2], strict=True))


def read_extra(
    given: Sequence[Any] | None, train: PairTable, test: PairTable, reading: Reading
) -> Extra:
    """Read each training and test file of `--extra`. A name that is taken gets a number."""
    extra = Extra({}, {}, [], {})
    for number, tables in enumerate(in_twos(given), 1):
        sources = [table_source(table, reading) for table in tables]
        trained, tested, folds = _read_two(sources, train, test, reading)
        for given_name in trained:
            name = given_name
            while name in extra.train:
                name += f"_{number}"
            extra.train[name] = trained[given_name]
            extra.test[name] = tested[given_name]
            extra.test_sources[name] = str(sources[1])
        if folds is not None:
            extra.folds.append(folds)
    return extra


def _read_two(
    sources: list[InputFile | Frame], train: PairTable, test: PairTable, reading: Reading
) -> tuple[Columns, Columns, Array | None]:
    both = [
        columns_by_id(source, pairs.ids, reading.encoding)
        for source, pairs in zip(sources, (train, test), strict=True)
    ]
    folds = both[0].pop("fold", None)
    if folds is not None:  # a run's own predictions come with its folds and the labels
        both[0].pop("is_duplicate", None)
    names = list(both[0])
    if not names or set(names) != set(both[1]):
        raise InputError(
            f"--extra: both files need the same feature columns, but {sources[0]} has {names} and "
            f"{sources[1]} has {list(both[1])}."
        )
    for name in names:
        if np.array_equal(both[0][name], train.labels):
            raise InputError(f"{sources[0]}: the column {name!r} is the label itself. Remove it.")
    return both[0], both[1], folds


def columns_by_id(source: InputFile | Frame, wanted: pa.Array, encoding: str = "utf-8") -> Columns:
    """Read a table's columns of numbers, in the order of the `wanted` ids."""
    ids: list[pa.Array] = []
    parts: list[Columns] = []
    for block in read_table(source, Layout(("id",), reading=Reading(encoding), keep_others=True)):
        ids.append(block.columns.pop("id"))
        parts.append(
            {
                name.removeprefix(OTHER): _numbers(cells, name[1:], block.lines, source)
                for name, cells in block.columns.items()
                if not name.startswith(OTHER + UNNAMED)  # such as pandas' row numbers
            }
        )
    all_ids = pa.chunked_array(ids, pa.large_string()).combine_chunks()
    counts = pc.value_counts(all_ids)
    repeated = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
    if len(repeated):
        raise InputError(
            f"{source}: the id {repeated[0].as_py()!r} is repeated. Give each pair one row."
        )
    rows = pc.index_in(wanted, all_ids)
    if rows.null_count:
        missing = wanted.filter(rows.is_null())[0]
        raise InputError(
            f"{source}: {rows.null_count:,} id(s) are missing, such as {missing.as_py()!r}. Give "
            "each pair one row."
        )
    return {
        name: np.concatenate([part[name] for part in parts])[rows.to_numpy()] for name in parts[0]
    }


def _numbers(cells: pa.Array, name: str, lines: Array, source: InputFile | Frame) -> Array:
    texts = cells.to_pandas().str.strip().str.lower().replace(_SPELLINGS)
    values = pd.to_numeric(texts, errors="coerce").to_numpy(np.float64)
    missing = flags(pa.array(texts == "nan"))
    is_bad = ~(np.abs(values) < np.finfo(np.float32).max) & ~missing
    if is_bad.any():
        row = is_bad.argmax()
        raise InputError(
            f"{source}, line {lines[row]}: {cells[row].as_py()[:40]!r} in {name!r} is not a "
            "finite number. Use a decimal point, or leave the cell empty."
        )
    return values.astype(np.float32)
