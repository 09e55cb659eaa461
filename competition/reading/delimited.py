"""CSV and TSV: finding the separator, the header and the quoting.

The `csv` module reads them because it is strict. pandas and Arrow read on past a stray
quotation mark and silently merge rows.
"""

import csv
import re
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from competition.errors import InputError
from competition.features.arrays import offsets_of, row_sums
from competition.features.tokens import flags
from competition.reading.block import BLOCK_ROWS, MAX_CELL_CHARACTERS, Block
from competition.reading.layout import HEADER_SEARCH_ROWS, Layout
from competition.reading.text import read_lines

SEPARATORS = ",;\t|"
_WELL_QUOTED = re.compile(r'(?:(?:"(?:[^"]|"")*+"|[^"\t]*+)(?:\t|$))*+\n?')


class Header(NamedTuple):
    separator: str
    line: int
    names: list[str]


def read_delimited(path: Path, source: object, encoding: str, layout: Layout) -> Iterator[Block]:
    csv.field_size_limit(MAX_CELL_CHARACTERS)

    def lines(skip: int) -> Iterator[str]:
        with closing(read_lines(path, source, encoding)) as all_lines:
            yield from islice(all_lines, skip, None)

    header = _find_header(list(islice(lines(0), HEADER_SEARCH_ROWS)), source, layout)
    places = layout.locate(header.names, source)
    quoted = header.separator != "\t" or _is_quoted(lines(header.line), lines(header.line), header)
    reader = _reader(lines(header.line), header.separator, quoted)
    while True:
        first_line = header.line + reader.line_num + 1
        try:
            rows = pa.array(list(islice(reader, BLOCK_ROWS)), pa.large_list(pa.large_string()))
        except csv.Error as error:
            cause = (
                f"a field is longer than the limit of {MAX_CELL_CHARACTERS:,} characters, or a "
                "quotation mark above is never closed"
                if "field limit" in str(error)
                else "a quotation mark here or above is unclosed or stray. Quote the whole field "
                "and double the marks inside it"
            )
            raise InputError(f"{source}, line {header.line + reader.line_num}: {cause}.") from error
        if not len(rows):
            return
        yield _block(rows, first_line, len(header.names), places, source)


def _reader(lines: Any, separator: str, quoted: bool = True, strict: bool = True) -> Any:
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    return csv.reader(
        lines, delimiter=separator, quoting=quoting, strict=strict, skipinitialspace=True
    )


def _find_header(lines: list[str], source: object, layout: Layout) -> Header:
    candidates = []
    for number, line in enumerate(lines, 1):
        for separator in SEPARATORS:
            with suppress(csv.Error):
                names = next(_reader([line], separator, strict=False))
                candidates.append(Header(separator, number, names))
    if not any(candidate.names for candidate in candidates):
        raise InputError(f"{source}: the file is empty.")
    if not any(layout.fit(candidate.names) for candidate in candidates):
        # With no name to go by, show the first line that splits, so the user can name its parts.
        return next((one for one in candidates if sum(map(bool, one.names)) > 1), candidates[0])
    return candidates[layout.find_header([candidate.names for candidate in candidates])]


def _is_quoted(lines: Iterator[str], same_lines: Iterator[str], header: Header) -> bool:
    """Do a TSV's quotation marks wrap fields, or are they part of the text?"""
    bare = uneven = False
    for line in filter(str.strip, lines):
        uneven |= line.count("\t") != len(header.names) - 1
        bare = bare or ('"' in line and not _WELL_QUOTED.fullmatch(line))
    if not (bare and uneven):
        return not bare
    try:  # quoted fields that hold line breaks look like this too, but they parse
        sum(map(len, _reader(same_lines, "\t")))
    except csv.Error:
        return False
    return True


def _block(
    rows: pa.Array, first_line: int, width: int, places: dict[str, int], source: object
) -> Block:
    cells, offsets = rows.flatten(), rows.offsets.to_numpy()
    breaks = row_sums(pc.count_substring(cells, "\n").to_numpy(), offsets)
    lines = first_line + offsets_of(breaks + 1)[:-1]
    filled = row_sums(flags(pc.not_equal(pc.utf8_trim_whitespace(cells), "")), offsets) > 0
    widths = np.diff(offsets)
    whole, torn = filled & (widths == width), filled & (widths == 1) & (width > 1)
    for row in np.flatnonzero(filled & ~whole & ~torn)[:1]:
        raise InputError(
            f"{source}, line {lines[row]}: {widths[row]} fields where the header has {width}. "
            "Mend the row, or quote a field that holds the separator."
        )
    columns = {role: cells.take(offsets[:-1][whole] + place) for role, place in places.items()}
    return Block(columns, lines[whole], lines[torn].tolist())
