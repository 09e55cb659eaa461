"""CSV, TSV and lists of lines: finding the separator, the header and the quoting.

The `csv` module reads them because it is strict. pandas and Arrow read on past a stray
quotation mark and silently merge rows.
"""

import importlib.util
import re
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from competition.errors import InputError
from competition.features.arrays import offsets_of, row_sums
from competition.reading.anki import Directives, read_directives, with_blank_lines
from competition.reading.block import BLOCK_ROWS, MAX_CELL_CHARACTERS, TEXT, Block, block_of_rows
from competition.reading.input_files import InputFile
from competition.reading.layout import HEADER_SEARCH_ROWS, NONE, Layout, Row
from competition.reading.text import read_lines
from competition.runtime.log import warn

SEPARATORS = ",;\t|"
# Text never holds this character, so as a separator it leaves each line whole.
WHOLE_LINE = "\x1f"
_WELL_QUOTED = re.compile(r'(?:(?:"(?:[^"]|"")*+"|[^"\t]*+)(?:\t|$))*+\n?')


def _private_csv_module() -> Any:
    """The parser's limit on a field's size is global, so load a copy whose limit is ours alone."""
    spec: Any = importlib.util.find_spec("_csv")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(MAX_CELL_CHARACTERS)
    return module


csv = _private_csv_module()


class Header(NamedTuple):
    separator: str
    line: int  # 0 if the file has none
    names: Row


def read_delimited(source: InputFile, layout: Layout) -> Iterator[Block]:
    encoding = layout.reading.encoding
    with closing(read_lines(source, encoding)) as all_lines:
        directives = read_directives(all_lines, source)

    def lines(skip: int) -> Iterator[str]:
        with closing(read_lines(source, encoding)) as all_lines:
            yield from islice(with_blank_lines(all_lines, directives.lines), skip, None)

    top = list(islice(lines(0), HEADER_SEARCH_ROWS))
    if not any(map(str.strip, lines(0))):
        raise InputError(f"{source}: the file is empty.")
    if directives.separator:
        header, layout = _directed(top, directives, layout)
    else:
        header = (find_header if layout.reading.header else _no_header)(top, source, layout)
        if len(layout.required) == 1 and source.suffix in (".txt", ""):
            header = _as_list(top, header, source, layout) or header
        elif layout.required == ("question",) and not layout.is_header(header.names):
            _require_even_rows(top, header, source)
    is_list = header.separator == WHOLE_LINE
    places = (
        {layout.required[0]: 0} if is_list else layout.locate(header.names, source, is_a_row=True)
    )
    if header.line > 1 and top[0].startswith("```"):
        raise InputError(f"{source}, line 1: a Markdown fence. Delete it and the closing one.")
    if titles := sum(bool(line.strip()) for line in top[: max(header.line - 1, 0)]):
        warn(f"{source}: skipped {titles} line(s) above the header on line {header.line}.")
    quoted = _is_quoted(lines, header, source) if header.separator == "\t" else not is_list
    reader = _reader(lines(header.line), header.separator, quoted)
    while True:
        first_line = header.line + reader.line_num + 1
        try:
            rows = pa.array(list(islice(reader, BLOCK_ROWS)), pa.large_list(TEXT))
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
        breaks = pc.count_substring(rows.flatten(), "\n").to_numpy()
        starts = first_line + offsets_of(row_sums(breaks, rows.offsets.to_numpy()) + 1)[:-1]
        block = block_of_rows(rows, starts, header.names, places, source)
        ids = block.columns.get("id")
        if ids is not None and pc.all(pc.match_substring_regex(ids, r"^-?\d+\.0$")).as_py():
            block.columns["id"] = pc.utf8_slice_codeunits(ids, 0, -2)  # a float column's
        yield block


def _directed(top: list[str], directives: Directives, layout: Layout) -> tuple[Header, Layout]:
    """Follow Anki's `#separator` and `#columns`. By default the first field is the question."""
    reading = layout.reading
    mark = directives.separator
    first_row: Row = []
    with suppress(csv.Error):
        first_row = next(filter(any, _reader(top, mark, strict=False)), [])
    # Anki writes no header, and a card may well say "question".
    may_have_header = layout.required != ("question",) or layout.names("question")
    if directives.columns:
        names = _split(directives.columns, mark)
        header = Header(mark, directives.lines, [*names, *[""] * (len(first_row) - len(names))])
    elif reading.header and may_have_header and layout.is_header(first_row):
        header = Header(mark, 1 + [bool(line.strip()) for line in top].index(True), first_row)
    else:
        header = Header(mark, directives.lines, ["\0"] * len(first_row))
        reading = replace(reading, header=False)

    numbers = [str(place + 1) for place in range(len(header.names))]
    names = header.names if reading.header else numbers
    if layout.required == ("question",) and not layout.is_header(names):
        fields = [
            name
            for name, number in zip(names, numbers, strict=True)
            if number not in directives.special_columns
        ]
        reading = replace(reading, columns={"question": (fields or ["1"])[0]} | reading.columns)
    return header, replace(layout, reading=reading)


def _reader(lines: Any, separator: str, quoted: bool = True, strict: bool = True) -> Any:
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    return csv.reader(
        lines, delimiter=separator, quoting=quoting, strict=strict, skipinitialspace=True
    )


def _split(line: str, separator: str) -> Row:
    with suppress(csv.Error):
        return next(_reader([line], separator, strict=False))
    return []


def find_header(top: list[str], source: InputFile, layout: Layout) -> Header:
    # Each line is split where that names the most columns, or else makes the most.
    marks = "\t" + SEPARATORS if source.suffix == ".tsv" else SEPARATORS
    ways = [
        [Header(mark, n, _split(line, mark)) for mark in marks] for n, line in enumerate(top, 1)
    ]
    lines = [max(way, key=lambda one: (layout.fit(one.names), len(one.names))) for way in ways]
    rows = [line.names for line in lines]
    number = layout.find_header(rows)
    return lines[rows.index(layout.likeliest(rows)) if number is None else number]


def _no_header(top: list[str], source: InputFile, layout: Layout) -> Header:
    """The separator is the one that splits the first rows alike."""
    widths = {}
    for mark in SEPARATORS:
        with suppress(csv.Error):
            rows = [row for row in _reader(top, mark, mark != "\t", strict=False) if any(row)]
            sizes = [len(row) for row in rows]
            if sizes and sizes[0] > 1 and 2 * sizes.count(sizes[0]) > len(sizes):
                widths[mark] = sizes[0]
    mark = "\t" if "\t" in widths or source.suffix == ".tsv" else next(iter(widths), ",")
    if len(widths) > 1 and mark != "\t":
        raise InputError(
            f"{source}: {' and '.join(widths)} could each be the separator. Add a header."
        )
    return Header(mark, 0, ["\0"] * widths.get(mark, 1))  # names that no row repeats


def _as_list(top: list[str], header: Header, source: InputFile, layout: Layout) -> Header | None:
    """A text file is one question a line, under a heading or not, unless it is plainly a table."""
    filled = [line.strip() for line in top if line.strip()] or [""]
    heading = layout.reading.header and layout.is_header(filled[:1])
    if len(header.names) > 1 and layout.is_header(header.names):
        # "Text, call or write?" is prose, though it splits into a column's name and more.
        line = top[header.line - 1].strip()
        is_prose = line != filled[0] or line.endswith("?") or ", " in line
        if layout.fit(header.names) > 1 or header.separator == "\t" or not is_prose:
            return None
    if heading and not source.suffix and any(line[0] == line[-1] == '"' for line in filled):
        return None  # a CSV of one column, through a pipe
    named = {role for role, name in layout.reading.columns.items() if name != NONE}
    if "id" in named or (
        not heading and ("question" in named or all("\t" in one for one in filled))
    ):
        return None
    first = int(np.argmax([bool(line.strip()) for line in top])) + 1
    return Header(WHOLE_LINE, first, filled[:1]) if heading else Header(WHOLE_LINE, 0, ["\0"])


def _require_even_rows(top: list[str], header: Header, source: InputFile) -> None:
    """Without a header, lines that split unevenly are no table, whatever the options."""
    with suppress(csv.Error):
        widths = [len(row) for row in _reader(top, header.separator, strict=False) if any(row)]
        if len(set(widths)) > 1 and 2 * widths.count(1) >= len(widths):
            raise InputError(
                f"{source}: this is not a table with a question column. If it has one question on "
                "each line, give it a name that ends in .txt."
            )


def _is_quoted(lines: Callable[[int], Iterator[str]], header: Header, source: InputFile) -> bool:
    """Do a TSV's quotation marks wrap fields, or are they part of the text?"""
    if all('"' not in line or _WELL_QUOTED.fullmatch(line) for line in lines(header.line)):
        return True
    # Fields that hold line breaks look like bare marks too, but quoting evens out their lines.
    even = [line.count("\t") == len(header.names) - 1 for line in lines(header.line)]
    reader = _reader(lines(header.line), "\t")
    start = 0
    evens_out = False
    try:
        for row in reader:
            spanned = even[start : reader.line_num]
            start = reader.line_num
            if len(row) == len(header.names) and not all(spanned):
                evens_out = True
                if sum(spanned) > 1 and spanned[0] and spanned[-1]:
                    raise InputError(
                        f"{source}, line {header.line + start - len(spanned) + 1}: a quotation "
                        "mark here would join several whole rows. Fix the rows, or save as CSV."
                    )
    except csv.Error:
        return False
    return evens_out
