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
from competition.reading.layout import Layout, Reading
from competition.reading.memory import Frame
from competition.reading.sources import Source
from competition.reading.tables import read_table
from competition.runtime.log import warn

YES = r"^(1([.,]0*)?(e\+0+)?|true|yes|duplicate|accept)$"
NO = r"^(0([.,]0*)?(e\+0+)?|false|no|no[nt][ _-]?duplicate|reject)$"
BLANK = r"^(|-1([.,]0*)?|ignore)$"  # GLUE's unlabelled rows say -1, and Prodigy's say ignore
UNLABELLED = -1
# Normalising sorts each run of marks in quadratic time, so runs are cut as Unicode's annex 15 says.
_MARK = r"[[\p{M}\uff9e\uff9f]--\u034f]"
_MANY_MARKS = regex.compile(f"{_MARK}{{30}}(?={_MARK})", regex.VERSION1)


@dataclass(frozen=True)
class PairTable:
    ids: pa.Array  # text, as the file has it; row numbers from 0 if it has none
    question1: pa.Array
    question2: pa.Array
    labels: Array  # 0, 1 or UNLABELLED

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: Array) -> "PairTable":
        texts = (column.take(rows) for column in (self.ids, self.question1, self.question2))
        return PairTable(*texts, labels=self.labels[rows])  # type: ignore[misc]


def read_pairs(source: Source | Frame, reading: Reading, role: str = "new") -> PairTable:
    return _joined(list(stream_pairs(source, reading, role)))


def in_full_blocks(parts: Iterable[PairTable]) -> Iterator[PairTable]:
    """Join short blocks, such as Parquet's, as networks score a long one twice as fast."""
    waiting: list[PairTable] = []
    for part in parts:
        waiting.append(part)
        if sum(map(len, waiting)) > 0.9 * BLOCK_ROWS:  # a full one may have lost some repeats
            yield _joined(waiting)
            waiting = []
    if waiting:
        yield _joined(waiting)


def _joined(parts: list[PairTable]) -> PairTable:
    return PairTable(
        pa.concat_arrays([part.ids for part in parts]),
        pa.concat_arrays([part.question1 for part in parts]),
        pa.concat_arrays([part.question2 for part in parts]),
        np.concatenate([part.labels for part in parts]),
    )


def stream_pairs(
    source: Source | Frame, reading: Reading, role: str = "new"
) -> Iterator[PairTable]:
    """Yield pairs in blocks. The `role` is a run's `train` or `test`, or `labelled` or `new`.

    A training file may have no torn rows. The labels of `new` pairs are not read.
    """
    questions, training = ("question1", "question2"), role == "train"
    layout = {
        "train": Layout((*questions, "label"), ("id",), reading, sheet="train"),
        "labelled": Layout((*questions, "label"), ("id",), reading, sheet="test"),
        "test": Layout(questions, ("label", "id"), reading, may_lack=("label", "id"), sheet="test"),
        "new": Layout(questions, ("id",), reading, may_lack=(), sheet="test"),
    }[role]
    seen, count, repeats = _SeenIds(), 0, 0
    for block in read_table(source, layout, allow_fragments=not training):
        numbers = pa.array(np.arange(count, count + len(block.lines))).cast(pa.large_string())
        pairs = PairTable(
            block.columns.get("id", numbers),
            clean_questions(block.columns["question1"]),
            clean_questions(block.columns["question2"]),
            read_labels(block, source),
        )
        if "id" in block.columns:
            pairs = pairs.take(seen.new_rows(pairs, block.lines, source))
        repeats += len(block.lines) - len(pairs)
        if role in ("train", "labelled"):
            pairs = _with_negatives(pairs, block, count)
        count += len(pairs)
        if len(pairs):
            yield pairs
    if not count:
        raise InputError(f"{source}: the table has no rows of pairs.")
    if repeats:
        warn(f"{source}: dropped {repeats:,} exact repeat(s) of a row.")


def _with_negatives(pairs: PairTable, block: Block, first_id: int) -> PairTable:
    """Add a pair of the anchor with each negative. A row's id then no longer names one pair."""
    negatives = [one for role, one in block.columns.items() if role.startswith("negative")]
    if not negatives:
        return pairs
    anchors, parts = clean_questions(block.columns["question1"]), [pairs]
    for texts in map(clean_questions, negatives):
        others = PairTable(anchors, anchors, texts, np.zeros(len(texts), np.int8))
        parts.append(others.take(np.flatnonzero(flags(pc.not_equal(texts, "")))))
    joined = _joined(parts)
    return replace(joined, ids=pa.array(first_id + np.arange(len(joined))).cast(pa.large_string()))


def clean_questions(questions: pa.Array) -> pa.Array:
    """Remove what depends on the program that saved the text: outer spaces, CRLF, accents' form."""
    questions = pc.replace_substring(pc.utf8_trim_whitespace(questions), "\r\n", "\n")
    foreign = pc.invert(pc.string_is_ascii(questions))
    texts = map(partial(_MANY_MARKS.sub, "\\g<0>\u034f"), questions.filter(foreign).to_pylist())
    composed = map(partial(unicodedata.normalize, "NFC"), texts)
    return pc.replace_with_mask(questions, foreign, pa.array(composed, questions.type))


def read_labels(block: Block, source: Source | Frame) -> Array:
    if "label" not in block.columns:
        return np.full(len(block.lines), 1 if "positive" in block.columns else UNLABELLED, np.int8)
    cells = pc.utf8_lower(pc.utf8_trim_whitespace(block.columns["label"]))
    yes, no = (flags(pc.match_substring_regex(cells, pattern)) for pattern in (YES, NO))
    unlabelled = flags(pc.match_substring_regex(cells, BLANK))
    for row in np.flatnonzero(~(yes | no | unlabelled))[:1]:
        value = block.columns["label"][row].as_py()[:40]
        raise InputError(
            f"{source}, line {block.lines[row]}: the label {value!r} is not 0 or 1. Use 0/1, "
            "true/false, yes/no, duplicate/not duplicate or accept/reject."
        )
    return np.where(unlabelled, UNLABELLED, yes).astype(np.int8)


class _SeenIds:
    """A hash of each id so far and of its row, so that repeats show across blocks."""

    def __init__(self) -> None:
        self.ids, self.rows = np.empty(0, np.uint64), np.empty(0, np.uint64)

    def new_rows(self, pairs: PairTable, lines: Array, source: Source | Frame) -> Array:
        for line in lines[flags(pc.equal(pc.utf8_trim_whitespace(pairs.ids), ""))][:1]:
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
        for row in np.flatnonzero(look_up(self.ids, self.rows, ids, 0) != rows)[:1]:
            raise InputError(
                f"{source}, line {lines[row]}: the id {pairs.ids[row].as_py()[:40]!r} already "
                "stands for a different pair or label. Give each its own id, or use "
                "--columns id=none."
            )
        return np.sort(firsts[new])
