"""Lists of single questions: a collection to index, or queries."""

import pyarrow as pa
import pyarrow.compute as pc

from competition.errors import InputError
from competition.reading.layout import OTHER, UNNAMED, Layout, Reading
from competition.reading.memory import Frame
from competition.reading.pairs import clean_questions
from competition.reading.sources import Source
from competition.reading.tables import read_table


def read_questions(
    source: Source | Frame, reading: Reading, keep_others: bool = False, keep_renamed: bool = False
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


def read_keys(source: Source, reading: Reading, role: str) -> list[str]:
    """Read the ids or the questions of rows to remove: a table's column, or one on each line."""
    blocks = read_table(source, Layout((role,), reading=reading))
    keys = [block.columns[role] for block in blocks]
    cleaned = map(clean_questions, keys) if role == "question" else keys
    return [key for part in cleaned for key in part.to_pylist() if key]
