"""Some rows of a table as text, whatever its format."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from competition.errors import InputError
from competition.features.arrays import Array, row_sums
from competition.features.tokens import flags
from competition.reading.layout import Row

BLOCK_ROWS = 25_000
MAX_CELL_CHARACTERS = 250_000
TEXT = pa.large_string()


@dataclass(frozen=True)
class Block:
    columns: dict[str, pa.Array]  # by the part that each plays
    lines: Array  # where each row starts in the file, from 1
    fragments: list[int] = field(default_factory=list)  # lines with one field, left out
    headers: list[int] = field(default_factory=list)  # lines that repeat the header, left out


def block_of_rows(
    rows: pa.Array, lines: Array, header: Row, places: dict[str, int], source: object
) -> Block:
    """Take the wanted columns from lists of cells. Blank rows are left out."""
    cells = rows.flatten()
    offsets = rows.offsets.to_numpy()
    trimmed = pc.utf8_trim(cells, " \t\n\xa0\ufeff")
    widths = np.diff(offsets)
    width = len(header)
    filled = row_sums(flags(pc.not_equal(trimmed, "")), offsets) > 0
    whole = filled & (widths == width)
    torn = filled & (widths == 1) & (width > 1)
    is_uneven = filled & ~whole & ~torn
    if is_uneven.any():
        row = is_uneven.argmax()
        raise InputError(
            f"{source}, line {lines[row]}: {widths[row]} fields where the header has {width}. "
            "Fix the row, or quote a field that holds the separator."
        )
    names = [name.strip() for name in header]
    again = whole & (row_sums(flags(pc.is_in(trimmed, pa.array(names, TEXT))), offsets) == width)
    for row in np.flatnonzero(again):
        found = trimmed[offsets[row] : offsets[row + 1]].to_pylist()
        again[row] = sorted(found) == sorted(names)
        if again[row] and found != names:
            raise InputError(f"{source}, line {lines[row]}: a second header, in another order.")
    kept = whole & ~again
    columns = {role: cells.take(offsets[:-1][kept] + place) for role, place in places.items()}
    return Block(columns, lines[kept], lines[torn].tolist(), lines[again].tolist())


def cell_text(value: Any) -> str:
    """A whole number stays whole, though a missing value may have made its column float."""
    if isinstance(value, str):
        return value
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    if isinstance(value, np.ndarray):
        return str(value.tolist())
    return "" if pd.api.types.is_scalar(value) and pd.isna(value) else str(value)


def column_text(column: pa.Array) -> pa.Array:
    if isinstance(column.type, pa.BaseExtensionType) or pa.types.is_duration(column.type):
        return pa.array(map(cell_text, column.to_pandas()), TEXT)  # a cast gives bare counts
    if pa.types.is_floating(column.type) or pa.types.is_nested(column.type):
        return pa.array(map(cell_text, column.to_pylist()), TEXT)
    return column.cast(TEXT).fill_null("")
