"""Excel workbooks: finding the sheet and its header."""

import re
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
import pyarrow as pa

from competition.errors import InputError
from competition.reading.block import BLOCK_ROWS, TEXT, Block, block_of_rows, cell_text
from competition.reading.input_files import DAMAGE, InputFile, check_size
from competition.reading.layout import HEADER_SEARCH_ROWS, Layout
from competition.runtime.log import inform


def read_workbook(source: InputFile, layout: Layout) -> Iterator[Block]:
    import openpyxl

    try:
        with source.path.open("rb") as file:
            check_size(source, sum(one.file_size for one in zipfile.ZipFile(file).infolist()))
            books = [openpyxl.load_workbook(file, True, data_only=only) for only in (True, False)]
            title, line, header = _find_table(books, source, layout)
            places = layout.locate(header, source, is_a_row=True)
            width = len(header)
            rows = ((row + [""] * width)[:width] for row in islice(_rows(books, title), line, None))
            while cells := list(islice(rows, BLOCK_ROWS)):
                lines = line + 1 + np.arange(len(cells))
                line = line + len(cells)
                listed = pa.array(cells, pa.large_list(TEXT))
                yield block_of_rows(listed, lines, header, places, source)
    except (*DAMAGE, KeyError, ParseError) as error:
        raise InputError(
            f"{source}: not a readable xlsx workbook ({error}). Save it again."
        ) from error


def _rows(books: list[Any], title: str) -> Iterator[list[str]]:
    """A formula gives its stored value. One with none is text that began with an equals sign."""
    for book in books:
        book[title].reset_dimensions()  # some writers state a wrong size
    for values, written in zip(*(book[title].rows for book in books), strict=True):
        cells = (
            typed if one.value is None and one.data_type == "n" else one
            for one, typed in zip(values, written, strict=True)
        )
        yield [cell_text(cell.value).replace("_x000D_", "\r") for cell in cells]


def _find_table(books: list[Any], source: InputFile, layout: Layout) -> tuple[str, int, list[str]]:
    """The sheet's title, and its header's line and names."""
    visible = [sheet.title for sheet in books[0].worksheets if sheet.sheet_state == "visible"]
    tops = {title: list(islice(_rows(books, title), HEADER_SEARCH_ROWS)) for title in visible}
    tops = {title: top for title, top in tops.items() if any(map(any, top))}
    if not tops:
        raise InputError(f"{source}: the file is empty.")
    lines = {title: layout.find_header(top) for title, top in tops.items()}
    fitting = [title for title in tops if lines[title] is not None or not layout.reading.header]
    if not fitting:
        layout.locate(
            layout.likeliest([row for top in tops.values() for row in top]), source, is_a_row=True
        )
    named = [
        one
        for one in fitting
        if layout.sheet and re.search(rf"(?<![a-z]){layout.sheet}", one.lower())
    ]
    if len(named or fitting) != 1:
        titles = ", ".join(map(repr, fitting or tops))
        raise InputError(f"{source}: the sheets {titles} could each be the table. Keep one.")
    (title,) = named or fitting
    if len(tops) > 1:
        inform(f"{source}: reading the sheet {title!r}.")
    if not layout.reading.header:
        return title, 0, ["\0"] * max(map(len, tops[title]))
    line = lines[title] or 0
    return title, line + 1, tops[title][line]
