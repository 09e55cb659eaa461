"""Tables that a program holds: DataFrames, Arrow tables, records and dicts of columns."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from competition.errors import InputError
from competition.reading.block import TEXT, Block, cell_text, column_text
from competition.reading.layout import OTHER, Layout
from competition.reading.nested import NestedText
from competition.reading.records import holds_nested_pairs, record_blocks


@dataclass(frozen=True)
class Frame:
    """Stands where a file's `InputFile` would."""

    table: pd.DataFrame

    def __str__(self) -> str:
        return "The table"

    def blocks(self, layout: Layout) -> Iterator[Block]:
        """Yield every row, in order. A missing value is an empty text."""
        if holds_nested_pairs([str(name) for name in self.table], layout):
            records = self._with_index().to_dict("records")
            yield from record_blocks(enumerate(records, 1), layout, self)
            return
        columns = {
            role: _texts(column, role.startswith("question"), self)
            for role, column in self.columns(layout).items()
            if role[0] != OTHER or not layout.peek_at_others or _may_hold_numbers(column)
        }
        yield Block(columns, np.arange(1, len(self.table) + 1))

    def columns(self, layout: Layout) -> dict[str, pd.Series]:
        """Return each part's column, with its own values and type."""
        table = self._with_index()
        places = layout.locate([str(name) for name in table.columns], self)
        return {role: table.iloc[:, place] for role, place in places.items()}

    def _with_index(self) -> pd.DataFrame:
        """`set_index("id")` hides a column, while an index with no name is only row numbers."""
        hidden = [name for name in self.table.index.names if name and name not in self.table]
        return self.table.reset_index(hidden) if hidden else self.table


def as_frame(given: Any, layout: Layout) -> Frame | Iterator[Any]:
    """Return a table as a `Frame`, and anything else that holds items as an iterator over them."""
    if isinstance(given, Frame):
        return given
    if isinstance(given, pd.DataFrame):
        return Frame(given)
    if isinstance(given, pd.Series | pd.Index) and layout.required == ("question",):
        return Frame(pd.Series(given).reset_index(drop=True).to_frame("question"))
    if hasattr(given, "__arrow_c_stream__") and hasattr(given, "columns"):  # Arrow, Polars
        return Frame(pa.table(given).to_pandas(types_mapper=pd.ArrowDtype))
    if isinstance(given, pa.Array | pa.ChunkedArray):
        return iter(given.to_pylist())
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise InputError(f"Pass a list or a table, not one {type(given).__name__}.")
    if isinstance(given, Mapping):
        holds_texts = all(isinstance(value, str) for value in given.values())
        if holds_texts and layout.required == ("question",) and not layout.fit([*map(str, given)]):
            return Frame(pd.DataFrame({"id": list(given), "question": list(given.values())}))
        try:
            return Frame(pd.DataFrame(dict(given), dtype=object))
        except ValueError as error:
            raise InputError(f"A dict must hold columns of one length ({error}).") from error
    items = iter(given)
    first = list(islice(items, 1))
    if not (first and isinstance(first[0], Mapping)):
        return chain(first, items)
    records = [*first, *items]
    for number, record in enumerate(records, 1):
        if not isinstance(record, Mapping) or record.keys() != records[0].keys():
            names = [str(name) for name in record] if isinstance(record, Mapping) else []
            layout.locate(names, f"Record {number}")
    return Frame(pd.DataFrame(records, dtype=object))


def _may_hold_numbers(column: pd.Series) -> bool:
    kinds = "integer", "floating", "mixed-integer-float", "decimal", "boolean", "string"
    return pd.api.types.infer_dtype(column.astype(object)) in kinds


def _texts(column: pd.Series, is_question: bool, source: Frame) -> pa.Array:
    try:
        is_nested = isinstance(column.dtype, pd.ArrowDtype) and pa.types.is_nested(
            column.dtype.pyarrow_dtype
        )
        if is_question and (column.dtype == object or is_nested):
            nested_text = NestedText()
            texts = pa.array(map(nested_text, column), TEXT)
            nested_text.report(source)
            return texts
        # Objects may be numbers among texts, and categories may be of any type.
        if column.dtype == object or isinstance(column.dtype, pd.CategoricalDtype | pd.SparseDtype):
            return pa.array(map(cell_text, column), TEXT)
        return column_text(pa.chunked_array([pa.array(column)]).combine_chunks())
    except (pa.ArrowException, ValueError) as error:
        raise InputError(f"{source}: the column {column.name!r} is not text ({error}).") from error
