"""Reads any supported table as blocks of text columns."""

from collections.abc import Generator, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from competition.errors import InputError
from competition.features.tokens import flags
from competition.reading.block import MAX_CELL_CHARACTERS, TEXT, Block
from competition.reading.delimited import read_delimited
from competition.reading.input_files import InputFile, check_size
from competition.reading.layout import JOINED, OTHER, Layout
from competition.reading.memory import Frame
from competition.reading.parquet import read_parquet
from competition.reading.records import read_json
from competition.reading.workbook import read_workbook
from competition.runtime.log import warn

UNSUPPORTED = ".xls .xlsb .ods .numbers .7z .tar .feather .pkl .xml .html .docx .pdf .yaml".split()
READERS = {
    **dict.fromkeys([".parquet", ".pq"], read_parquet),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], read_json),
    **dict.fromkeys([".xlsx", ".xlsm"], read_workbook),
}


def read_table(
    source: InputFile | Frame, layout: Layout, allow_fragments: bool = False
) -> Generator[Block]:
    left_out: dict[str, list[int]] = {"torn fragment(s)": [], "repeat(s) of the header": []}
    for block in source.blocks(layout) if isinstance(source, Frame) else _read(source, layout):
        if block.fragments and not allow_fragments:
            raise InputError(
                f"{source}, line {block.fragments[0]}: one field where a whole row belongs. "
                "Fix or delete it."
            )
        _join_parts(block.columns)
        for column in block.columns.values():
            too_long = flags(pc.greater(pc.utf8_length(column), MAX_CELL_CHARACTERS))
            if too_long.any():
                line = block.lines[too_long][0]
                raise InputError(
                    f"{source}, line {line}: a field is longer than the limit of "
                    f"{MAX_CELL_CHARACTERS:,} characters."
                )
        for lines, more in zip(left_out.values(), (block.fragments, block.headers), strict=True):
            lines += more
        yield block
    for what, lines in left_out.items():
        if lines:
            warn(f"{source}: dropped {len(lines):,} {what}, the first on line {lines[0]}.")


def _join_parts(columns: dict[str, pa.Array]) -> None:
    """Make one text of a title and a body."""
    for name in [name for name in columns if JOINED in name and name[0] != OTHER]:
        role = name.partition(JOINED)[0]
        parts = map(pc.utf8_trim_whitespace, (columns[role], columns.pop(name)))
        columns[role] = pc.binary_join_element_wise(*parts, pa.scalar(" ", TEXT))


def _read(source: InputFile, layout: Layout) -> Iterator[Block]:
    for role in layout.reading.columns.keys() - {*layout.required, *layout.optional}:
        warn(f"--columns names a {role} column, which is not read from {source}.")
    with source.unpacked() as plain:
        suffix = plain.suffix.replace(".yml", ".yaml")
        if suffix in UNSUPPORTED:
            kind = suffix[1:].upper()
            raise InputError(f"{source}: {kind} is not read. Save it as CSV, Parquet or xlsx.")
        size = 0
        for block in READERS.get(plain.suffix, read_delimited)(plain, layout):
            size += sum(column.nbytes for column in block.columns.values())
            check_size(source, size)  # a small workbook can repeat one long text in many cells
            yield block
