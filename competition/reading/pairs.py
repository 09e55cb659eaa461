"""Tables of question pairs."""

import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from competition.errors import InputError
from competition.features.arrays import Array, combine_hashes, hash_strings, look_up
from competition.features.tokens import flags
from competition.reading.block import BLOCK_ROWS, Block
from competition.reading.input_files import InputFile
from competition.reading.labels import MINUS_ONE, UNLABELLED, is_label, read_labels
from competition.reading.layout import DIFFERENT, Layout, Reading
from competition.reading.memory import Frame
from competition.reading.tables import read_table
from competition.reading.unused_columns import UnusedColumns
from competition.runtime.log import warn

# Normalising sorts each run of marks in quadratic time, so runs are cut as Unicode's annex 15 says.
_MARK = r"[[\p{M}\uff9e\uff9f]--\u034f]"
_MANY_MARKS = regex.compile(f"{_MARK}{{30}}(?={_MARK})", regex.VERSION1)


@dataclass(frozen=True)
class PairTable:
    ids: pa.Array  # text, as the file has it; row numbers from 0 if it has none
    question1: pa.Array
    question2: pa.Array
    labels: Array  # 0, 1 or UNLABELLED
    folds: Array | None = None  # any numbers, if the pairs come with folds
    has_label_column: bool = True  # false where columns such as `positive` imply the labels

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: Array) -> "PairTable":
        return PairTable(
            self.ids.take(rows),
            self.question1.take(rows),
            self.question2.take(rows),
            self.labels[rows],
            None if self.folds is None else self.folds[rows],
            self.has_label_column,
        )


def read_pairs(source: InputFile | Frame, reading: Reading, role: str = "new") -> PairTable:
    return joined_pairs(list(stream_pairs(source, reading, role)))


def in_full_blocks(parts: Iterable[PairTable]) -> Iterator[PairTable]:
    """Join short blocks, such as Parquet's, as networks score a long one twice as fast."""
    waiting: list[PairTable] = []
    for part in parts:
        waiting.append(part)
        if sum(map(len, waiting)) > 0.9 * BLOCK_ROWS:  # a full one may have lost some repeats
            yield joined_pairs(waiting)
            waiting = []
    if waiting:
        yield joined_pairs(waiting)


def joined_pairs(parts: list[PairTable]) -> PairTable:
    folds = [part.folds for part in parts if part.folds is not None]
    return PairTable(
        pa.concat_arrays([part.ids for part in parts]),
        pa.concat_arrays([part.question1 for part in parts]),
        pa.concat_arrays([part.question2 for part in parts]),
        np.concatenate([part.labels for part in parts]),
        np.concatenate(folds) if folds else None,
        parts[0].has_label_column,
    )


def stream_pairs(
    source: InputFile | Frame, reading: Reading, role: str = "new"
) -> Iterator[PairTable]:
    """Yield pairs in blocks. The `role` is a run's `train` or `test`, or `labelled` or `new`.

    A training file may have no torn rows. The labels of `new` pairs are not read.
    """
    questions = ("question1", "question2")
    training = role == "train"
    different = reading.columns.get(DIFFERENT)
    reading = reading.without(DIFFERENT) if training else reading.without(DIFFERENT).without("fold")
    layout = {
        "train": Layout(
            (*questions, "label"), ("id", "fold"), reading, sheet="train", peek_at_others=True
        ),
        "labelled": Layout((*questions, "label"), ("id",), reading, sheet="test"),
        "test": Layout(questions, ("label", "id"), reading, may_lack=("label", "id"), sheet="test"),
        "new": Layout(questions, ("id",), reading, may_lack=(), sheet="test"),
    }[role]
    seen = _SeenIds()
    count = 0
    repeats = 0
    labels_met: set[int] = set()
    has_minus_one = False
    unused = UnusedColumns()
    has_labels_or_negatives = False
    for block in read_table(source, layout, allow_fragments=not training):
        numbers = pa.array(np.arange(count, count + len(block.lines))).cast(pa.large_string())
        pairs = PairTable(
            block.columns.get("id", numbers),
            clean_questions(block.columns["question1"]),
            clean_questions(block.columns["question2"]),
            read_labels(block, source, different),
            _read_folds(block, source),
            "label" in block.columns,
        )
        if role in ("train", "labelled") and pairs.has_label_column:
            labels_met.update(np.unique(pairs.labels).tolist())
            has_minus_one |= bool(is_label(block, MINUS_ONE).any())
        if "id" in block.columns:
            pairs = pairs.take(seen.new_rows(pairs, block.lines, source))
        unused.note(block)
        has_labels_or_negatives |= any(
            one.startswith(("label", "negative")) for one in block.columns
        )
        repeats += len(block.lines) - len(pairs)
        if role in ("train", "labelled"):
            pairs = _with_negatives(pairs, block, count, source)
        count += len(pairs)
        if len(pairs):
            yield pairs
    if not count:
        raise InputError(f"{source}: the table has no rows of pairs.")
    if has_minus_one and labels_met == {1, UNLABELLED} and different is None:
        raise InputError(
            f"{source}: the labels are 1 and -1, with no 0, so -1 has two readings. If it means "
            "different, add different=-1 to --columns, or change it to 0. If it means unlabelled, "
            "add different=0, or empty those cells."
        )
    if not (has_labels_or_negatives or layout.names("label")):
        unused.require_no_label(source)
    unused.report(source)
    if repeats:
        warn(f"{source}: dropped {repeats:,} exact repeat(s) of a row.")


def _with_negatives(pairs: PairTable, block: Block, first_id: int, source: object) -> PairTable:
    """Add a pair of the anchor with each negative. A row's id then no longer names one pair."""
    negatives = [one for role, one in block.columns.items() if role.startswith("negative")]
    if not negatives:
        return pairs
    anchors = clean_questions(block.columns["question1"])
    parts = [pairs]
    folds = _read_folds(block, source)
    for texts in map(clean_questions, negatives):
        others = PairTable(anchors, anchors, texts, np.zeros(len(texts), np.int8), folds)
        parts.append(others.take(np.flatnonzero(flags(pc.not_equal(texts, "")))))
    joined = joined_pairs(parts)
    return replace(joined, ids=pa.array(first_id + np.arange(len(joined))).cast(pa.large_string()))


def clean_questions(questions: pa.Array) -> pa.Array:
    """Remove what depends on the program that saved the text: outer spaces, CRLF, accents' form."""
    questions = pc.replace_substring(pc.utf8_trim_whitespace(questions), "\r\n", "\n")
    foreign = pc.invert(pc.string_is_ascii(questions))
    texts = map(partial(_MANY_MARKS.sub, "\\g<0>\u034f"), questions.filter(foreign).to_pylist())
    composed = map(partial(unicodedata.normalize, "NFC"), texts)
    return pc.replace_with_mask(questions, foreign, pa.array(composed, questions.type))


def _read_folds(block: Block, source: object) -> Array | None:
    """A fold is a whole number, or a name such as `A`. A name gets a number past any fold's own."""
    if "fold" not in block.columns:
        return None
    cells = pc.utf8_trim_whitespace(block.columns["fold"])
    is_missing = flags(pc.match_substring_regex(cells, f"^$|{MINUS_ONE}"))
    if is_missing.any():
        raise InputError(
            f"{source}, line {block.lines[is_missing][0]}: this pair has no fold. Give every pair "
            "one, other than -1."
        )
    cells = pc.replace_substring_regex(cells, r"^(\d+)[.,]0*$", r"\1")  # a float column's
    is_number = pc.match_substring_regex(cells, r"^\d{1,9}$")
    numbers = pc.if_else(is_number, cells, pa.scalar("0", cells.type)).cast(pa.uint64()).to_numpy()
    return np.where(flags(is_number), numbers, hash_strings(cells) | np.uint64(2**63))


class _SeenIds:
    """A hash of each id so far and of its row, so that repeats show across blocks."""

    def __init__(self) -> None:
        self.ids, self.rows = np.empty(0, np.uint64), np.empty(0, np.uint64)

    def new_rows(self, pairs: PairTable, lines: Array, source: InputFile | Frame) -> Array:
        is_empty = flags(pc.equal(pc.utf8_trim_whitespace(pairs.ids), ""))
        if is_empty.any():
            line = lines[is_empty][0]
            raise InputError(
                f"{source}, line {line}: the id is empty. Fill it in, or use --columns id=none."
            )
        ids = hash_strings(pairs.ids)
        rows = combine_hashes(hash_strings(pairs.question1), hash_strings(pairs.question2))
        rows = combine_hashes(rows, (pairs.labels + 1).astype(np.uint64)) | np.uint64(1)
        distinct, firsts = np.unique(ids, return_index=True)
        new = look_up(self.ids, self.rows, distinct, 0) == 0
        places = np.searchsorted(self.ids, distinct[new])
        self.ids = np.insert(self.ids, places, distinct[new])
        self.rows = np.insert(self.rows, places, rows[firsts[new]])
        is_reused = look_up(self.ids, self.rows, ids, 0) != rows
        if is_reused.any():
            row = is_reused.argmax()
            raise InputError(
                f"{source}, line {lines[row]}: the id {pairs.ids[row].as_py()[:40]!r} already "
                "stands for a different pair or label. Give each its own id, or use "
                "--columns id=none."
            )
        return np.sort(firsts[new])
