"""A collection of questions as a table: `question`, perhaps `id`, and the user's other columns."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from competition.columns.catalogue import free_names
from competition.errors import InputError
from competition.reading.block import TEXT, cell_text
from competition.reading.layout import OTHER, ColumnNames, Layout, Reading, parse_columns
from competition.reading.memory import Frame, as_frame
from competition.reading.questions import question_table
from competition.runtime.log import warn


class Collection(NamedTuple):
    table: pa.Table  # every cell as text
    source: object = "The table"
    own_values: dict[str, pd.Series] = {}  # the columns of a table in memory, as they were given

    def rows(self, added: Iterable[str]) -> pd.DataFrame:
        """Return the user's rows, with a prefix on any column named like one to be `added`."""
        parts = [role for role in ("id", "question") if role in self.table.column_names]
        others = other_columns(self.table)
        rows: pd.DataFrame = self.table.select([*parts, *others.values()]).to_pandas().fillna("")
        for name in self.own_values.keys() & set(rows) - {"question"}:
            rows[name] = self.own_values[name].reset_index(drop=True)
        return rows.set_axis(parts + free_names(others, [*parts, *added], "input_"), axis=1)

    def indexable(self) -> pa.Table:
        """Leave out empty questions and exact repeats, and refuse one id for two rows."""
        table = self.table.filter(pc.not_equal(self.table["question"], "")).combine_chunks()
        if not len(table):
            raise InputError(f"{self.source}: there are no questions to index.")
        if "id" not in table.column_names:
            return table
        rows = table.to_pandas()
        is_copy = rows.duplicated().to_numpy()
        is_reused = rows["id"].duplicated() & ~is_copy
        if is_reused.any():
            repeated = rows["id"][is_reused].iloc[0]
            raise InputError(
                f"{self.source}: the id {repeated[:40]!r} stands for two different rows. Give each "
                "its own id, or use --columns id=none."
            )
        if is_copy.any():
            warn(f"{self.source}: dropped {is_copy.sum():,} exact repeat(s) of a row.")
        return table.filter(~is_copy)


def as_collection(
    given: Any, ids: Iterable[object] | None, columns: ColumnNames, keep_renamed: bool = False
) -> Collection:
    if isinstance(given, Collection):
        return given
    reading = Reading(columns=parse_columns(columns))
    layout = Layout(
        ("question",),
        ("id",) if ids is None else (),
        reading,
        keep_others=True,
        keep_renamed=keep_renamed,
    )
    rows = as_frame(given, layout)
    table = question_table(rows, layout)
    if ids is not None:
        texts = pa.array(map(cell_text, ids), TEXT)
        if len(texts) != len(table):
            raise InputError("There must be as many ids as questions.")
        table = table.append_column("id", texts)
    return Collection(table, own_values=rows.columns(layout) if isinstance(rows, Frame) else {})


def other_columns(table: pa.Table) -> dict[str, str]:
    """Map the names of the user's own columns to their names in the table."""
    return {name.removeprefix(OTHER): name for name in table.column_names if name[0] == OTHER}


def questions_of(table: pa.Table) -> pa.Array:
    return table["question"].combine_chunks()
