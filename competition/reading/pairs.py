"""Tables of question pairs."""

import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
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

YES, NO = r"^(1([.,]0*)?|true|yes)$", r"^(0([.,]0*)?|false|no)$"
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
    """Yield the pairs of a run's `train` or `test` file, or of any `new` one, in blocks.

    A training file must have labels, and may have no torn rows.
    """
    questions, training = ("question1", "question2"), role == "train"
    if training:
        layout = Layout((*questions, "label"), ("id",), reading, sheet="train")
    elif role == "labelled":
        layout = Layout((*questions, "label"), ("id",), reading, sheet="test")
    else:
        may_lack = ("label", "id") if role == "test" else ("label",)
        layout = Layout(questions, ("label", "id"), reading, may_lack, sheet="test")
    seen, count, repeats = _SeenIds(), 0, 0
    for block in read_table(source, layout, allow_fragments=not training):
        numbers = pa.array(np.arange(count, count + len(block.lines))).cast(pa.large_string())
        pairs = PairTable(
            block.columns.get("id", numbers),
            clean_questions(block.columns["question1"]),
            clean_questions(block.columns["question2"]),
            _labels(block, source),
        )
        if "id" in block.columns:
            pairs = pairs.take(seen.new_rows(pairs, block.lines, source))
        count, repeats = count + len(pairs), repeats + len(block.lines) - len(pairs)
        if len(pairs):
            yield pairs
    if not count:
        raise InputError(f"{source}: the table has no rows of pairs.")
    if repeats:
        warn(f"{source}: dropped {repeats:,} exact repeat(s) of a row.")


def clean_questions(questions: pa.Array) -> pa.Array:
    """Remove what depends on the program that saved the text: outer spaces, CRLF, accents' form."""
    questions = pc.replace_substring(pc.utf8_trim_whitespace(questions), "\r\n", "\n")
    foreign = pc.invert(pc.string_is_ascii(questions))
    texts = map(partial(_MANY_MARKS.sub, "\\g<0>\u034f"), questions.filter(foreign).to_pylist())
    composed = map(partial(unicodedata.normalize, "NFC"), texts)
    return pc.replace_with_mask(questions, foreign, pa.array(composed, questions.type))


def _labels(block: Block, source: Source | Frame) -> Array:
    if "label" not in block.columns:
        return np.full(len(block.lines), UNLABELLED, np.int8)
    cells = pc.utf8_lower(pc.utf8_trim_whitespace(block.columns["label"]))
    yes, no = (flags(pc.match_substring_regex(cells, pattern)) for pattern in (YES, NO))
    # GLUE's unlabelled rows say -1.
    unlabelled = flags(pc.match_substring_regex(cells, "^(|-1)$"))
    for row in np.flatnonzero(~(yes | no | unlabelled))[:1]:
        value = block.columns["label"][row].as_py()[:40]
        raise InputError(
            f"{source}, line {block.lines[row]}: the label {value!r} is not 0 or 1. Use 0/1, "
            "true/false or yes/no."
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
