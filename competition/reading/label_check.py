"""Finds training files that cannot teach: labels that run the other way, or ids for texts."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from competition.errors import InputError
from competition.features.arrays import Array, row_sums, shared_items
from competition.features.corpus import Corpus
from competition.features.tokens import flags
from competition.models.evaluation.thresholds import auc
from competition.reading.pairs import PairTable

# Sets of look-alikes and rewordings have an AUC as low as 0.2, and are rightly labelled.
LOWEST_AUC = 0.05
FEWEST_OF_A_LABEL = 10  # with fewer, so low an AUC may be chance
PAIRS_COMPARED = 5000  # of each label
MANY_IDENTICAL, NEARLY_ALL = 20, 0.9
ID = r"^[\w.:-]*\d[\w.:-]*$"  # one word with a digit in it
IDS_ONLY = (
    "Its question columns hold ids, and no text. Join the questions' texts to the pairs, or name "
    "the right columns with --columns."
)


def holds_only_ids(pairs: PairTable) -> bool:
    sides = (pairs.question1, pairs.question2)
    return all(flags(pc.match_substring_regex(one, ID)).mean() >= NEARLY_ALL for one in sides)


def require_right_way_round(pairs: PairTable, source: object) -> None:
    evidence = _identical_pairs_differ(pairs) or _overlap_runs_backwards(pairs)
    if evidence:
        raise InputError(
            f"{source}: the labels look reversed, as {evidence}. Here 1 means duplicate. To turn "
            "them round, add different=1 to --columns, or swap 0 and 1 yourself. If they are "
            "right, add different=0."
        )


def _identical_pairs_differ(pairs: PairTable) -> str | None:
    is_filled = pc.not_equal(pairs.question1, "")
    labels = pairs.labels[flags(pc.and_(pc.equal(pairs.question1, pairs.question2), is_filled))]
    zeros = (labels == 0).sum()
    if len(labels) >= MANY_IDENTICAL and zeros >= NEARLY_ALL * len(labels):
        return f"{zeros:,} of {len(labels):,} pairs of identical questions are labelled 0"
    return None


def _overlap_runs_backwards(pairs: PairTable) -> str | None:
    rng = np.random.default_rng(0)
    by_label = [rng.permutation(np.flatnonzero(pairs.labels == label)) for label in (0, 1)]
    if min(map(len, by_label)) < FEWEST_OF_A_LABEL:
        return None
    some = pairs.take(np.concatenate([rows[:PAIRS_COMPARED] for rows in by_label]))
    found = auc(some.labels, _word_overlap(some.question1, some.question2)).value
    if found < LOWEST_AUC:
        return f"the pairs labelled 0 nearly always share more words (an AUC of {found:.2f})"
    return None


def _word_overlap(question1: pa.Array, question2: pa.Array) -> Array:
    """Return the fraction of each pair's tokens that the other question has too."""
    corpus = Corpus.of(question1, question2)
    hashes = corpus.word_hashes[corpus.tokens]
    sides = shared_items(hashes, corpus.offsets, corpus.first, corpus.second)
    shared = sum(row_sums(is_shared, offsets) for _, offsets, is_shared in sides)
    lengths = np.diff(corpus.offsets)
    return np.asarray(shared / (lengths[corpus.first] + lengths[corpus.second]).clip(min=1))
