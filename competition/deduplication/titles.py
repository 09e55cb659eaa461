"""Refuses to drop a row for one with another title, unless the user has said what to compare."""

import numpy as np
import pyarrow as pa

from competition.cleaning.sentences import canonical
from competition.errors import InputError
from competition.features.arrays import Array
from competition.reading.layout import USUAL_NAMES, is_title, plain
from competition.search.collection import Collection, other_columns

SHOWN_CHARACTERS = 40


def require_equal_titles(rows: Collection, others: Collection, matches: Array) -> None:
    """`matches` holds each row's match among the `others`, or -1."""
    their_columns = {plain(name): one for name, one in other_columns(others.table).items()}
    columns = other_columns(rows.table)
    matched = np.flatnonzero(matches >= 0)
    for name in filter(is_title, columns):
        if plain(name) not in their_columns:
            continue
        ours = _titles(rows.table[columns[name]], matched)
        theirs = _titles(others.table[their_columns[plain(name)]], matches[matched])
        differing = np.flatnonzero((ours != theirs) & (ours != ""))
        if len(differing):
            usual = (
                one for usual in USUAL_NAMES["question"] for one in columns if plain(one) == usual
            )
            question = next(usual, "question")
            one, other = (side[differing[0]][:SHOWN_CHARACTERS] for side in (ours, theirs))
            raise InputError(
                f"{rows.source}: {len(differing):,} row(s) would be dropped for one with another "
                f"{name}, such as {one!r} for {other!r}. To compare that too, pass --columns "
                f"question={name}+{question}. To ignore it, pass --columns question={question}."
            )


def _titles(column: pa.ChunkedArray, rows: Array) -> Array:
    titles = canonical(column.take(rows).combine_chunks().fill_null(""))
    return np.asarray(titles.to_numpy(zero_copy_only=False))
