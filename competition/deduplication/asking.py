"""Chooses the pairs whose answers would join or split the most rows."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

from competition.deduplication.answers import answered_groups
from competition.deduplication.entries import Entries
from competition.deduplication.linkage import row_dots
from competition.deduplication.links import APART_SCORE, ScoredLinks
from competition.deduplication.matching import CHANGED, Answers, Reader, match_answers
from competition.deduplication.review import OPEN, OPEN_PAIRS, Review
from competition.features.arrays import Array
from competition.search.dense import Dense

# The chance that two groups are one rises with their mean closeness, as a logistic curve.
EVEN_CLOSENESS, STEEPNESS = 0.7, 15.0
# An answer counts by the root of the pairs of rows that it affects, as the chances are rough.
SIZE_POWER = 0.5
# One pair in this many checks a merge, which shows whether the model merges too much.
CHECK_EVERY = 10
# At most one pair in this many is one that a rule separates.
APART_EVERY = 10


def possible_joins(
    kept: Array, sizes: Array, links: ScoredLinks, scores: Array, dense: Dense | None
) -> Array:
    """Return pairs of kept questions whose groups a link joins, [pair, side], best first.

    `kept` is given for each end that a link may have, and `sizes` for each kept question.
    """
    count = len(sizes)
    usable = kept[links.first] != kept[links.second]
    ends = np.sort([kept[links.first], kept[links.second]], axis=0)[:, usable]
    best = pd.Series(scores[usable]).groupby(ends[0] * count + ends[1]).max()
    first, second = np.divmod(best.index.to_numpy(np.int64), count)
    chances = expit(best.to_numpy())
    if dense:
        shares = (1 / np.bincount(kept)[kept]).astype(np.float32)
        members = sparse.csr_array((shares, (kept, np.arange(len(kept)))), (count, len(kept)))
        closeness = dense.closeness(row_dots(members @ dense.vectors, first, second))
        chances = expit(STEEPNESS * (closeness - EVEN_CLOSENESS))
    values = chances * (sizes[first] * sizes[second]) ** SIZE_POWER
    order = np.argsort(-values, kind="stable")
    # Pairs that a rule separates teach the regression nothing, so they take only some places.
    is_apart = (best.to_numpy() <= APART_SCORE)[order]
    places = np.arange(len(order))
    places = np.where(is_apart, np.maximum(places, APART_EVERY * is_apart.cumsum()), places)
    return np.column_stack([first, second])[order[np.argsort(places, kind="stable")]]


def possible_splits(members: Array, kept: Array, sizes: Array, logits: Array) -> Array:
    """Return the model's merges as [pair, side], with the most doubtful in large groups first."""
    values = expit(-logits) * (sizes[kept] - 1) ** SIZE_POWER
    return np.column_stack([members, kept])[np.argsort(-values, kind="stable")]


def ask(review: Review, entries: Entries, read: Reader, joins: Array, splits: Array) -> None:
    """Add the changed pairs to the review file, and then others until 100 are open."""

    def new_pairs(rows: pd.DataFrame) -> pd.DataFrame:
        asked = match_answers(entries, rows, read, source=None)
        changed = _changed_pairs(asked.within(len(entries.questions)))
        pairs = [*changed, *islice(worth_asking(joins, splits, asked), OPEN_PAIRS)]
        return entries.for_review(pairs).assign(is_due=np.arange(len(pairs)) < len(changed))

    review.top_up(new_pairs)


def _changed_pairs(asked: Answers) -> list[tuple[int, int]]:
    """Return those that the file does not yet have in their new words."""
    pairs = pd.DataFrame(np.sort([asked.first, asked.second], axis=0).T)
    is_changed = asked.labels == CHANGED
    in_order = pd.concat([pairs[~is_changed], pairs[is_changed]]).drop_duplicates()
    return list(in_order[is_changed[in_order.index]].itertuples(index=False, name=None))


def worth_asking(joins: Array, splits: Array, asked: Answers) -> Iterator[tuple[int, int]]:
    """Yield no pair that was `asked` before, or whose answer would follow from other answers."""
    seen = set(map(frozenset, zip(asked.first.tolist(), asked.second.tolist(), strict=True)))
    # An open pair may yet be answered with 1, and then settle others.
    hoped = asked._replace(labels=np.where(asked.labels == OPEN, 1, asked.labels))
    answered = answered_groups(hoped.given, source=None)

    def unsettled(pairs: Array) -> Iterator[tuple[int, int]]:
        for one, other in map(np.ndarray.tolist, pairs):
            is_settled = answered.root(one) == answered.root(other) or answered.objection(
                one, other
            )
            if not is_settled and frozenset((one, other)) not in seen:
                answered.join(one, other)
                yield one, other

    checks = unsettled(splits)
    for number, pair in enumerate(unsettled(joins), 1):
        yield pair
        if number % (CHECK_EVERY - 1) == 0 and (check := next(checks, None)):
            yield check
    yield from checks
