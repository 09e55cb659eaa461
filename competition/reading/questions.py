"""Lists of questions, and pairs that come as a function's arguments."""

from collections.abc import Iterable, Iterator, Mapping, Sized
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from competition.errors import InputError
from competition.reading.block import BLOCK_ROWS, MAX_CELL_CHARACTERS
from competition.reading.input_files import InputFile
from competition.reading.layout import OTHER, UNNAMED, Layout, Reading
from competition.reading.memory import Frame, as_frame
from competition.reading.pairs import clean_questions
from competition.reading.tables import read_table

LABELLED = ("question1", "question2", "label")


def table_source(given: Any, reading: Reading) -> InputFile | Frame:
    """Take a path, a table, or rows of two questions and perhaps a label."""
    if isinstance(given, str | PathLike):
        return InputFile(Path(given))
    roles = ("question", "group") if "group" in reading.columns else LABELLED
    rows = as_frame(given, Layout(roles, reading=reading))
    if isinstance(rows, Frame):
        return rows
    try:
        table = pd.DataFrame(list(rows), dtype=object)
        return Frame(table.set_axis(LABELLED[: max(table.shape[1], 2)], axis=1))
    except (ValueError, TypeError) as error:
        raise InputError("Each row must be (question1, question2, label).") from error


def pair_blocks(given: Any, reading: Reading) -> Iterator[tuple[pa.Array, pa.Array]]:
    """Both questions of every pair, in order, a block at a time."""
    layout = Layout(LABELLED[:2], reading=reading)
    pairs = as_frame(given, layout)
    if isinstance(pairs, Frame):
        for table in read_table(pairs, layout):
            first, second = (clean_questions(table.columns[role]) for role in layout.required)
            for start in range(0, len(first), BLOCK_ROWS):
                yield first.slice(start, BLOCK_ROWS), second.slice(start, BLOCK_ROWS)
        return
    while block := list(islice(pairs, BLOCK_ROWS)):
        if not all(map(_is_pair, block)):
            raise InputError("predict takes pairs of questions, such as [('Why?', 'How?')].")
        first, second = map(checked_texts, zip(*block, strict=True))
        yield first, second


def _is_pair(item: object) -> bool:
    return isinstance(item, Sized) and not isinstance(item, str | Mapping) and len(item) == 2


def question_table(given: Any, layout: Layout) -> pa.Table:
    """Return a `question` column with every row, and the layout's others that a table has."""
    questions = as_frame(given, layout)
    if not isinstance(questions, Frame):
        return pa.table({"question": checked_texts(questions)})
    (block,) = read_table(questions, layout)
    return pa.table(block.columns | {"question": clean_questions(block.columns["question"])})


def checked_texts(questions: Iterable[str]) -> pa.Array:
    try:
        texts = pa.array(list(questions), pa.large_string())
    except (pa.ArrowException, UnicodeError) as error:
        raise InputError(f"Every question must be valid text ({error}).") from error
    if texts.null_count:
        raise InputError("Pass a list of texts, with '' for a missing one.")
    if pc.any(pc.greater(pc.utf8_length(texts), MAX_CELL_CHARACTERS)).as_py():
        raise InputError(
            f"A question is longer than the limit of {MAX_CELL_CHARACTERS:,} characters."
        )
    return clean_questions(texts)


def read_questions(
    source: InputFile | Frame,
    reading: Reading,
    keep_others: bool = False,
    keep_renamed: bool = False,
) -> pa.Table:
    """Return a `question` column, an `id` column if the file has one, and perhaps the others."""
    parts = [
        pa.table(block.columns | {"question": clean_questions(block.columns["question"])})
        for block in read_table(
            source,
            Layout(
                ("question",), ("id",), reading, keep_others=keep_others, keep_renamed=keep_renamed
            ),
        )
    ]
    if not any(pc.any(pc.not_equal(part["question"], "")).as_py() for part in parts):
        raise InputError(f"{source}: the file holds no questions.")
    table = pa.concat_tables(parts, promote_options="default")  # a JSON key may come late
    return table.drop_columns([name for name in table.column_names if _says_nothing(table, name)])


def _says_nothing(table: pa.Table, name: str) -> bool:
    """Is this an unnamed column that is empty, or only numbers the rows as pandas does?"""
    if not name.startswith(OTHER + UNNAMED):
        return False
    cells = table[name].to_pylist()
    return not any(cells) or cells == [str(row) for row in range(len(cells))]


def read_keys(source: InputFile, reading: Reading, role: str) -> list[str]:
    """Read the ids or the questions of rows to remove: a table's column, or one on each line."""
    blocks = read_table(source, Layout((role,), reading=reading))
    keys = [block.columns[role] for block in blocks]
    cleaned = map(clean_questions, keys) if role == "question" else keys
    return [key for part in cleaned for key in part.to_pylist() if key]
