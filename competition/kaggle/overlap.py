"""What the test pairs have in common with the training pairs."""

import numpy as np

from competition.features.arrays import Array, combine_hashes, hash_strings, is_among
from competition.reading.pairs import PairTable
from competition.runtime.log import warn

TOUCHING_SHARE = 0.01


def grouping_for(train: PairTable, test: PairTable) -> str:
    """Folds should meet known questions if the test pairs do, however few those pairs are."""
    known = np.unique(_hashes(train))
    touching = is_among(known, _hashes(test).ravel()).reshape(2, -1).any(axis=0)
    return "rows" if touching.mean() >= TOUCHING_SHARE else "questions"


def warn_of_repeats(train: PairTable, test: PairTable) -> None:
    known, tested = (combine_hashes(*np.sort(_hashes(pairs), axis=0)) for pairs in (train, test))
    if repeats := is_among(np.unique(known), tested).sum():
        warn(
            f"{repeats:,} of the {len(test):,} test pairs are also training pairs. The models have "
            "seen their labels, so those scores say nothing about new pairs."
        )


def _hashes(pairs: PairTable) -> Array:
    return np.array([hash_strings(pairs.question1), hash_strings(pairs.question2)])
