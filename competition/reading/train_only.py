"""`--train-only`: pairs that the base models learn from, and that are never validated."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from competition.errors import InputError
from competition.features.arrays import Array
from competition.features.tokens import flags
from competition.reading.block import TEXT, Block
from competition.reading.input_files import InputFile
from competition.reading.labels import UNLABELLED, read_labels
from competition.reading.layout import DIFFERENT, OTHER, Layout, Reading, plain
from competition.reading.memory import Frame
from competition.reading.pairs import PairTable, clean_questions, joined_pairs
from competition.reading.questions import LABELLED, table_source
from competition.reading.tables import read_table
from competition.runtime.log import inform, warn

BETWEEN_IDS = r"""[\s,;|\[\]()'"]+"""  # which also reads a list as Python or JSON writes it


class TrainOnly(NamedTuple):
    pairs: PairTable
    # Pair `children[i]` names the training row `parents[i]`.
    children: Array
    parents: Array
    files: Array  # each pair's place in `file_names`
    file_names: list[str]

    def take(self, rows: Array) -> "TrainOnly":
        """`rows` must be sorted."""
        kept = np.isin(self.children, rows)
        children = np.searchsorted(rows, self.children[kept])
        pairs = self.pairs.take(rows)
        return TrainOnly(pairs, children, self.parents[kept], self.files[rows], self.file_names)

    @property
    def names_a_parent(self) -> Array:
        return np.isin(np.arange(len(self.pairs)), self.children)

    def by_file(self) -> Iterator[tuple[str, Array]]:
        """Yield each file's name and rows."""
        for file in np.unique(self.files):
            yield self.file_names[file], np.flatnonzero(self.files == file)

    def within_sample(self, whole: PairTable, sample: PairTable) -> "TrainOnly":
        """Point to the parents in the sample that `--rows` drew, and skip rows with one outside."""
        parents = pc.index_in(whole.ids.take(self.parents), sample.ids).fill_null(-1).to_numpy()
        skipped = np.unique(self.children[parents < 0])
        if len(skipped):
            inform(f"--train-only: skipped {len(skipped):,} pair(s) whose parents --rows left out.")
        kept = np.setdiff1d(np.arange(len(self.pairs)), skipped)
        return self._replace(parents=parents).take(kept)


def listed_tables(given: Any) -> list[Any]:
    """Take one file or table, or a list of those. A list of records is one table."""
    if given is None:
        return []
    is_list = isinstance(given, list | tuple)
    holds_records = is_list and any(
        isinstance(one, dict) and not any(map(pd.api.types.is_list_like, one.values()))
        for one in given
    )
    return list(given) if is_list and not holds_records else [given]


def read_train_only(tables: Sequence[Any], train: PairTable, reading: Reading) -> TrainOnly:
    named = reading.columns if reading.header else {}  # these files always have a header
    columns = {role: name for role, name in named.items() if role in LABELLED}
    layout = Layout(LABELLED, (), Reading(reading.encoding, columns), may_lack=(), keep_others=True)
    parts: list[PairTable] = []
    children, parents, names, sizes = [], [], [], []
    for table in tables:
        source = table_source(table, layout.reading)
        count = sum(map(len, parts))
        for block in read_table(source, layout):
            rows, ids = _parent_ids(block, source, train.ids)
            children.append(rows + sum(map(len, parts)))
            parents.append(pc.index_in(ids, train.ids).to_numpy())
            questions = (clean_questions(block.columns[role]) for role in LABELLED[:2])
            labels = read_labels(block, source, reading.columns.get(DIFFERENT))
            parts.append(
                PairTable(
                    pa.array(block.lines).cast(TEXT), next(questions), next(questions), labels
                )
            )
        names.append(str(source))
        sizes.append(sum(map(len, parts)) - count)
        if not sizes[-1]:
            raise InputError(f"{source}: the table has no rows of pairs.")
    pairs = joined_pairs(parts)
    files = np.repeat(range(len(names)), sizes)
    found = TrainOnly(pairs, np.concatenate(children), np.concatenate(parents), files, names)

    if unlabelled := (pairs.labels == UNLABELLED).sum():
        warn(f"--train-only: skipped {unlabelled:,} pair(s) with no label.")
    return found.take(np.flatnonzero(pairs.labels != UNLABELLED))


def _parent_ids(block: Block, source: InputFile | Frame, known: pa.Array) -> tuple[Array, pa.Array]:
    """Return each parent's id, and beside it the row of the block that names it."""
    names = [name for name in block.columns if plain(name) == f"{OTHER}parent"]
    if not names or "label" not in block.columns:
        raise InputError(
            f"{source}: --train-only needs a label and a `parent` column. Give each row the ids of "
            "the training rows that it was made from, or leave the cell empty for outside data."
        )
    cells = pc.utf8_trim_whitespace(block.columns[names[0]])
    # An id may itself hold a space or a comma, so try each cell whole first.
    whole = pa.LargeListArray.from_arrays(np.arange(len(cells) + 1), cells)
    lists = pc.if_else(
        pc.is_in(cells, known),
        whole.cast(pa.list_(TEXT)),
        pc.split_pattern_regex(cells, BETWEEN_IDS),
    )
    ids, rows = lists.flatten(), pc.list_parent_indices(lists).to_numpy()
    # Empty cells make pandas write the other ids as floats.
    ids = pc.if_else(pc.is_in(ids, known), ids, pc.replace_substring_regex(ids, r"\.0$", ""))
    is_filled = flags(pc.not_equal(ids, ""))
    is_unknown = is_filled & ~flags(pc.is_in(ids, known))
    if is_unknown.any():
        place = is_unknown.argmax()
        raise InputError(
            f"{source}, line {block.lines[rows[place]]}: the parent {ids[place].as_py()[:40]!r} is "
            "the id of no labelled training row. Put ; between several ids, and leave the cell "
            "empty for outside data."
        )
    return rows[is_filled], ids.filter(is_filled)
