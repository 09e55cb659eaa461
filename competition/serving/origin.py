"""What a model has learned from, so that a command can tell whether it suits other data."""

from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from competition.features.arrays import Array, combine_hashes, hash_strings, is_among
from competition.reading.input_files import InputFile
from competition.reading.layout import Reading
from competition.reading.pairs import PairTable, read_pairs
from competition.runtime.digests import digest

# One in 256 of Quora's pairs has a hash that starts with a zero byte. This file lists the next
# three bytes of those, which is enough to recognise a sample and holds no text or label.
QUORA_SKETCH = Path(__file__).with_name("quora_sketch.txt")
SAMPLE = Path(__file__).parent.with_name("sample")


class Origin(NamedTuple):
    # `multilingual` is the starter's stand-in for other languages. Formats 1 to 3 are `unknown`.
    data: Literal["starter", "multilingual", "sample", "quora", "own", "unknown"]
    from_starter: bool
    seen: Array | None = None  # hashes of its training pairs, which `evaluate` leaves out
    rows: str = ""  # a digest of its training rows, labels included


def bundled_pairs() -> PairTable:
    return read_pairs(InputFile(SAMPLE / "train.csv"), Reading(), "train")


def training_digest(train: PairTable) -> str:
    return digest(train.ids, train.question1, train.question2, train.labels)


def sketch(seen: Array) -> set[str]:
    return {f"{value:06x}" for value in (seen[seen < 2**56] >> np.uint64(32)).tolist()}


def are_quoras(seen: Array) -> bool:
    """Are most of these training pairs from Quora's set?"""
    sampled = sketch(seen)
    return 2 * len(sampled & set(QUORA_SKETCH.read_text("ascii").split())) > len(sampled)


def seen_hashes(pairs: PairTable, whole_questions: bool = False) -> Array:
    """Hash each training pair. For a model trained on groups, hash each question instead, since any
    pair of them counts as seen.
    """
    questions = question_hashes(pairs)
    return np.unique(questions if whole_questions else _pair_hashes(questions))


def is_seen(pairs: PairTable, seen: Array) -> Array:
    questions = question_hashes(pairs)
    return np.asarray(
        is_among(seen, _pair_hashes(questions)) | is_among(seen, questions).all(axis=0)
    )


def question_hashes(pairs: PairTable) -> Array:
    return np.array([hash_strings(pairs.question1), hash_strings(pairs.question2)])


def _pair_hashes(questions: Array) -> Array:
    return combine_hashes(*np.sort(questions, axis=0))
