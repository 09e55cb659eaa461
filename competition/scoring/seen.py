"""Hashes of what a model has learned from, so that `evaluate` can leave it out."""

import numpy as np

from competition.features.arrays import Array, combine_hashes, hash_strings, is_among
from competition.reading.pairs import PairTable


def seen_hashes(pairs: PairTable, whole_questions: bool = False) -> Array:
    """A model of groups knows the label of any two of its questions, so it keeps those."""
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
