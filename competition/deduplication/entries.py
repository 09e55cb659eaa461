"""A list's distinct questions, which are what `dedupe` groups."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from competition.errors import InputError
from competition.features.arrays import Array, combine_hashes, hash_strings
from competition.features.tokens import flags
from competition.reading.layout import plain
from competition.reading.pairs import clean_questions
from competition.search.collection import Collection, other_columns


class Entries(NamedTuple):
    """Rows with one question are one *entry*, unless they differ in a `--same` column.

    Entries are ordered by their hashes, so that the order of the rows changes nothing.
    """

    questions: pa.Array
    partitions: Array  # a hash of each entry's values in the `--same` columns, or zeros
    of_row: Array  # each row's entry, or -1 if its question is empty
    row_ids: pa.Array | None

    @classmethod
    def of(cls, questions: pa.Array, partitions: Array, ids: pa.Array | None) -> "Entries":
        filled = np.flatnonzero(flags(pc.not_equal(questions, "")))
        keys = (hash_strings(questions) + partitions)[filled]
        _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
        of_row = np.full(len(questions), -1)
        of_row[filled] = places
        return cls(questions.take(filled[firsts]), partitions[filled[firsts]], of_row, ids)

    @property
    def row_counts(self) -> Array:
        return np.bincount(self.of_row[self.of_row >= 0], minlength=len(self.questions))

    @property
    def first_rows(self) -> Array:
        entries, rows = np.unique(self.of_row, return_index=True)
        return rows[entries >= 0]

    def for_review(self, pairs: Sequence[tuple[int, int]]) -> pd.DataFrame:
        """Describe pairs of entries in the columns of a review file."""
        first, second = np.array(pairs, int).reshape(-1, 2).T
        columns = {
            "question1": self.questions.take(first),
            "question2": self.questions.take(second),
        }
        if self.row_ids is not None:
            ids = self.row_ids.take(self.first_rows)
            columns |= {"id1": ids.take(first), "id2": ids.take(second)}
        return pd.DataFrame({name: texts.to_pylist() for name, texts in columns.items()})


def row_partitions(collection: Collection, same: Sequence[str]) -> Array:
    """Hash each row's values in the `same` columns."""
    table = collection.table
    available = {name: name for name in table.column_names if name in ("id", "question")}
    available |= other_columns(table)
    partitions = np.zeros(len(table), np.uint64)
    for name in same:
        alike = [one for one in available if plain(one) == plain(name)]
        if name not in available and len(alike) != 1:
            raise InputError(
                f"--same {name}: {collection.source} has no such column. Its columns are "
                f"{', '.join(available)}."
            )
        cells = table[available[name if name in available else alike[0]]].combine_chunks()
        partitions = combine_hashes(partitions, hash_strings(clean_questions(cells.fill_null(""))))
    return partitions
