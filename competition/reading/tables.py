"""Reads any supported table as blocks of text columns."""

import json
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from competition.errors import InputError
from competition.features.tokens import flags
from competition.reading.block import BLOCK_ROWS, MAX_CELL_CHARACTERS, Block
from competition.reading.delimited import read_delimited
from competition.reading.layout import HEADER_SEARCH_ROWS, Layout, plain
from competition.reading.memory import Frame
from competition.reading.sources import DAMAGE, MAX_UNPACKED_BYTES, Source, check_size
from competition.reading.text import read_lines

UNSUPPORTED = (".xls", ".ods", ".numbers", ".bz2", ".xz", ".7z", ".tar", ".feather", ".pkl")


def read_table(
    source: Source | Frame, encoding: str, layout: Layout, allow_fragments: bool = False
) -> Iterator[Block]:
    blocks = source.blocks(layout) if isinstance(source, Frame) else _read(source, encoding, layout)
    for block in blocks:
        if block.fragments and not allow_fragments:
            raise InputError(
                f"{source}, line {block.fragments[0]}: one field where a whole row belongs. "
                "Mend or delete it."
            )
        for column in block.columns.values():
            too_long = flags(pc.greater(pc.utf8_length(column), MAX_CELL_CHARACTERS))
            for line in block.lines[too_long][:1]:
                raise InputError(
                    f"{source}, line {line}: a field is longer than the limit of "
                    f"{MAX_CELL_CHARACTERS:,} characters."
                )
        yield block


def _read(source: Source, encoding: str, layout: Layout) -> Iterator[Block]:
    source = source.innermost()
    if source.suffix in UNSUPPORTED:
        raise InputError(
            f"{source}: {source.suffix} files are not read. Save it as CSV, Parquet or xlsx."
        )
    reader = _READERS.get(source.suffix, read_delimited)
    if source.suffix in (".txt", "") and layout.required == ("question",):
        reader = _read_plain_lines
    with source.unpacked() as path:
        yield from reader(path, source, encoding, layout)


def _read_parquet(path: Path, source: Source, encoding: str, layout: Layout) -> Iterator[Block]:
    try:
        file = pq.ParquetFile(path)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_size(source, sum(group.total_byte_size for group in groups), MAX_UNPACKED_BYTES)
        names, done, size = file.schema_arrow.names, 0, 0
        places = layout.locate(names, source)
        for batch in file.iter_batches(
            BLOCK_ROWS // 10, columns=[names[i] for i in places.values()]
        ):
            size += batch.nbytes  # dictionary encoding hides the real size from the metadata
            check_size(source, size, MAX_UNPACKED_BYTES)
            filled = np.any([flags(column.is_valid()) for column in batch.columns], axis=0)
            columns = {
                role: batch[names[place]].filter(filled).cast(pa.large_string()).fill_null("")
                for role, place in places.items()
            }
            yield Block(columns, done + 1 + np.flatnonzero(filled))
            done += len(batch)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{source}: not a Parquet file of plain columns ({error}).") from error


def _read_json_lines(path: Path, source: Source, encoding: str, layout: Layout) -> Iterator[Block]:
    def rows() -> Iterator[tuple[int, dict[str, str]]]:
        layouts: dict[tuple[str, ...], dict[str, int]] = {}
        for number, line in enumerate(read_lines(path, source, encoding), 1):
            if not line.strip():
                continue
            try:
                # Numbers stay as they were written.
                record = json.loads(line, parse_int=str, parse_float=str)
                keys, values = tuple(record.keys()), list(record.values())
            except (ValueError, AttributeError, RecursionError) as error:
                raise InputError(
                    f"{source}, line {number}: not a JSON object. JSON Lines has one on each line."
                ) from error
            if keys not in layouts:
                layouts[keys] = layout.locate(keys, f"{source}, line {number}")
            if any(isinstance(values[place], list | dict) for place in layouts[keys].values()):
                raise InputError(
                    f"{source}, line {number}: a list or object stands where text belongs."
                )
            yield number, {role: _text(values[place]) for role, place in layouts[keys].items()}

    return _blocks(rows(), source)


def _read_workbook(path: Path, source: Source, encoding: str, layout: Layout) -> Iterator[Block]:
    import openpyxl

    def texts(sheet: Any) -> Iterator[list[str]]:
        sheet.reset_dimensions()  # some writers state a wrong size
        return (list(map(_text, row)) for row in sheet.iter_rows(values_only=True))

    def top(sheet: Any) -> list[list[str]]:
        return list(islice(texts(sheet), HEADER_SEARCH_ROWS)) or [[]]

    try:
        with path.open("rb") as file:
            size = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
            check_size(source, size, MAX_UNPACKED_BYTES)
            sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
            fits = [max(map(layout.fit, top(sheet))) for sheet in sheets]
            best = [sheet for sheet, fit in zip(sheets, fits, strict=True) if fit == max(fits)]
            if len(best) > 1 and max(fits):
                titles = ", ".join(repr(sheet.title) for sheet in best)
                raise InputError(
                    f"{source}: the sheets {titles} could each be the table. Keep one."
                )
            header = layout.find_header(top(best[0]))
            places = layout.locate(top(best[0])[header], source)
            rows = (
                (number, {role: "".join(row[i : i + 1]) for role, i in places.items()})
                for number, row in islice(enumerate(texts(best[0]), 1), header + 1, None)
                if any(map(str.strip, row))
            )
            yield from _blocks(rows, source)
    except (*DAMAGE, KeyError, ParseError) as error:
        raise InputError(
            f"{source}: not a readable xlsx workbook ({error}). Save it again."
        ) from error


def _read_plain_lines(path: Path, source: Source, encoding: str, layout: Layout) -> Iterator[Block]:
    """One question a line, unless the first line is a table's header."""
    lines = (
        (n, line) for n, line in enumerate(read_lines(path, source, encoding), 1) if line.strip()
    )
    first = list(islice(lines, 1))
    if any(layout.fit(line.split(mark)) > 1 for _, line in first for mark in ",;\t"):
        return read_delimited(path, source, encoding, layout)
    first = [(number, line) for number, line in first if plain(line) != "question"]
    return _blocks(((number, {"question": line}) for number, line in chain(first, lines)), source)


def _text(value: object) -> str:
    return "" if value is None else str(value)


def _blocks(rows: Iterable[tuple[int, dict[str, str]]], source: Source) -> Iterator[Block]:
    rows, roles = iter(rows), None
    while batch := list(islice(rows, BLOCK_ROWS)):
        records: Sequence[dict[str, str]]
        lines, records = zip(*batch, strict=True)
        roles = roles or list(records[0])
        try:
            columns = {role: [record.get(role, "") for record in records] for role in roles}
            arrays = {role: pa.array(cells, pa.large_string()) for role, cells in columns.items()}
        except UnicodeEncodeError as error:
            raise InputError(
                f"{source}, from line {lines[0]}: an escape stands for half a character "
                f"({error.reason})."
            ) from error
        yield Block(arrays, np.array(lines))


_READERS = {
    ".parquet": _read_parquet,
    ".pq": _read_parquet,
    ".jsonl": _read_json_lines,
    ".ndjson": _read_json_lines,
    ".json": _read_json_lines,
    ".xlsx": _read_workbook,
}
