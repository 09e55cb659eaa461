"""Pairs and questions that come as a function's arguments."""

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
from competition.reading.layout import Layout, Reading
from competition.reading.memory import Frame, as_frame
from competition.reading.pairs import clean_questions
from competition.reading.sources import Source
from competition.reading.tables import read_table

LABELLED = ("question1", "question2", "label")


def table_source(given: Any, reading: Reading) -> Source | Frame:
    """Take a path, a table, or rows of two questions and perhaps a label."""
    if isinstance(given, str | PathLike):
        return Source(Path(given))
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
