"""Some rows of a table, whatever its format."""

from dataclasses import dataclass, field

import pyarrow as pa

from competition.features.arrays import Array

BLOCK_ROWS = 25_000
MAX_CELL_CHARACTERS = 250_000
MAX_LINE_CHARACTERS = 16 * MAX_CELL_CHARACTERS


@dataclass(frozen=True)
class Block:
    columns: dict[str, pa.Array]  # text, by the part that each plays
    lines: Array  # where each row starts in the file, from 1
    fragments: list[int] = field(default_factory=list)  # lines with one field, left out
