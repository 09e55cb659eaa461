"""Refuses to drop a row for one with another title, unless the user has said what to compare."""

import shlex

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
    columns = other_columns(rows.table)
    their_columns = other_columns(others.table)
    their_titles = {plain(name): name for name in their_columns if is_title(name)}
    matched = np.flatnonzero(matches >= 0)
    for name in filter(is_title, columns) if their_titles else ():
        their_name = their_titles.get(plain(name), next(iter(their_titles.values())))
        ours = _titles(rows.table[columns[name]], matched)
        theirs = _titles(others.table[their_columns[their_name]], matches[matched])
        differing = np.flatnonzero((ours != theirs) & (ours != ""))
        if len(differing):
            usual = (
                one for usual in USUAL_NAMES["question"] for one in columns if plain(one) == usual
            )
            question = next(usual, "question")
            one, other = (side[differing[0]][:SHOWN_CHARACTERS] for side in (ours, theirs))
            rename = "" if plain(name) in their_titles else f"rename {their_name} to {name} and "
            raise InputError(
                f"{rows.source}: {len(differing):,} row(s) would be dropped for one with another "
                f"{name}, such as {one!r} for {other!r}. To compare that too, {rename}pass "
                f"--columns {shlex.quote(f'question={name}+{question}')}. To ignore it, pass "
                f"--columns {shlex.quote(f'question={question}')}."
            )


def _titles(column: pa.ChunkedArray, rows: Array) -> Array:
    titles = canonical(column.take(rows).combine_chunks().fill_null(""))
    return np.asarray(titles.to_numpy(zero_copy_only=False))
