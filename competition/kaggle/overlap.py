"""What the test pairs have in common with the training pairs."""

import numpy as np

from competition.features.arrays import is_among
from competition.reading.pairs import PairTable
from competition.runtime.log import warn
from competition.scoring.seen import is_seen, question_hashes, seen_hashes

TOUCHING_SHARE = 0.01


def grouping_for(train: PairTable, test: PairTable) -> str:
    """If test pairs reuse training questions, let held-out pairs reuse them too."""
    known = np.unique(question_hashes(train))
    touching = is_among(known, question_hashes(test).ravel()).reshape(2, -1).any(axis=0)
    return "rows" if touching.mean() >= TOUCHING_SHARE else "questions"


def warn_of_repeats(train: PairTable, test: PairTable) -> None:
    if repeats := is_seen(test, seen_hashes(train)).sum():
        warn(
            f"{repeats:,} of the {len(test):,} test pairs are also training pairs. The models have "
            "seen their labels, so those scores say nothing about new pairs."
        )
