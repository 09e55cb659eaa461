"""Training data: labelled pairs, or questions in groups that mean the same."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.sparse import csgraph

from competition.errors import InputError
from competition.features.arrays import Array
from competition.features.tokens import flags
from competition.reading.input_files import InputFile
from competition.reading.label_check import require_right_way_round
from competition.reading.labels import UNLABELLED
from competition.reading.layout import DIFFERENT, Layout, Reading
from competition.reading.memory import Frame
from competition.reading.pairs import PairTable, clean_questions, read_pairs
from competition.reading.tables import read_table
from competition.reading.unused_columns import UnusedColumns
from competition.runtime.log import inform, warn

NO_GROUP = r"^(|-1(\.0)?|nan|null|n/a)$"  # clustering tools give their outliers -1
MIN_FOLD_MEMBERS = 3  # a group too small to give each fold this many stays in one fold


@dataclass(frozen=True)
class Grouped:
    questions: pa.Array  # distinct
    groups: Array  # numbered from 0
    links: PairTable | None = None  # the duplicate pairs, if the groups were read from those


@dataclass(frozen=True, kw_only=True)
class DrawnPairs(PairTable):
    """Labelled pairs that were drawn from groups, with their folds."""

    grouped: Grouped
    question_folds: Array


def read_training(source: InputFile | Frame, reading: Reading) -> PairTable | Grouped:
    if "group" in reading.columns:
        grouped = _read_groups(source, reading)
    else:
        pairs = read_pairs(source, reading, "train")
        if blank := (pairs.labels == UNLABELLED).sum():
            if blank == len(pairs):
                raise InputError(f"{source}: no pair has a label yet. Fill in 1 or 0.")
            warn(f"{source}: left out {blank:,} pair(s) with no label.")
            pairs = pairs.take(np.flatnonzero(pairs.labels != UNLABELLED))
        if not pairs.labels.all():
            if pairs.has_label_column and DIFFERENT not in reading.columns:
                require_right_way_round(pairs, source)
            return pairs
        inform(f"{source} has duplicates only, so they are read as links that form groups.")
        filled = both_filled(pairs)
        if not filled.all():
            warn(f"{source}: left out {(~filled).sum():,} link(s) to an empty question.")
        if pairs.folds is not None:
            warn(f"{source}: its fold column is not followed, as groups get folds of their own.")
        links = pairs.take(np.flatnonzero(filled))
        grouped = replace(linked_groups(links)[0], links=links)
    if (np.bincount(grouped.groups) > 1).sum() < 2:
        raise InputError(f"{source}: training needs at least two groups of two or more questions.")
    return grouped


def linked_groups(pairs: PairTable) -> tuple[Grouped, Array]:
    """The groups that duplicates form, and each pair's two questions as [2, pair]."""
    distinct = pa.concat_arrays([pairs.question1, pairs.question2]).dictionary_encode()
    ends = distinct.indices.to_numpy().reshape(2, -1)
    size = len(distinct.dictionary)
    linked = ends[:, (pairs.labels == 1) & both_filled(pairs)]
    links = sparse.coo_array((np.ones(linked.shape[1], bool), tuple(linked)), (size, size))
    return Grouped(
        distinct.dictionary, csgraph.connected_components(links, directed=False)[1]
    ), ends


def both_filled(pairs: PairTable) -> Array:
    return flags(pc.and_(pc.not_equal(pairs.question1, ""), pc.not_equal(pairs.question2, "")))


def _read_groups(source: InputFile | Frame, reading: Reading) -> Grouped:
    layout = Layout(("question", "group"), (), reading, sheet="train", peek_at_others=True)
    blocks = list(read_table(source, layout))
    if not blocks:
        raise InputError(f"{source}: the file holds no questions.")
    unused = UnusedColumns()
    for block in blocks:
        unused.note(block)
    unused.report(source)
    questions, names = (
        clean_questions(pa.concat_arrays([block.columns[role] for block in blocks]))
        for role in ("question", "group")
    )
    filled = flags(pc.not_equal(questions, ""))
    if not filled.all():
        warn(f"{source}: left out {(~filled).sum():,} row(s) with no question.")
    distinct = questions.filter(filled).dictionary_encode()
    names = names.filter(filled)
    has_group = ~flags(pc.match_substring_regex(names, NO_GROUP, ignore_case=True))
    places = distinct.indices.to_numpy()[has_group]
    named = _group_numbers(names.filter(has_group), source)

    groups = len(named) + np.arange(len(distinct.dictionary))  # each alone, unless a row says more
    grouped_places, first_rows = np.unique(places, return_index=True)
    groups[grouped_places] = named[first_rows]
    if conflicts := (groups[places] != named).sum():
        warn(f"{source}: {conflicts:,} question(s) stand in a second group, and keep their first.")
    if alone := len(groups) - len(grouped_places):
        inform(f"{source}: {alone:,} question(s) are in no group, so each is a group of one.")
    return Grouped(distinct.dictionary, np.unique(groups, return_inverse=True)[1])


def _group_numbers(names: pa.Array, source: InputFile | Frame) -> Array:
    """Typed names may differ in case or a full stop. Codes with digits must match exactly."""
    distinct = names.dictionary_encode()
    spellings = pc.utf8_normalize(distinct.dictionary, "NFKC")
    is_code = pc.match_substring_regex(spellings, r"\d")
    keys = pc.if_else(is_code, spellings, pc.utf8_rtrim(pc.utf8_lower(spellings), "."))
    numbers = keys.dictionary_encode().indices.to_numpy()
    has_spellings = np.bincount(numbers) > 1
    if has_spellings.any():
        alike = distinct.dictionary.filter(numbers == has_spellings.argmax()).to_pylist()
        warn(f"{source}: names such as {alike[0]!r} and {alike[1]!r} are read as one group.")
    return np.asarray(numbers[distinct.indices.to_numpy()])
