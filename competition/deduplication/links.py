"""Finds and scores a collection's likely duplicates."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse
from scipy.sparse import csgraph

from competition.deduplication.linkage import NEIGHBOURS, Links, link_groups
from competition.deduplication.pair_scores import PairScores
from competition.features.arrays import Array
from competition.runtime.log import Advance, progress
from competition.search.bm25 import Bm25
from competition.search.candidates import Retrievers
from competition.search.dense import Dense

# A pair that is less close than this is not worth scoring.
MIN_CLOSENESS = 0.6
# An unscored pair is taken to lose at least this much logit for each unit of closeness.
MIN_SLOPE = 15
QUERIES_AT_ONCE = 2000
SHORTLIST = 2  # a model's slow sources read this many of each question's links
FEW_LINKS = 2000  # up to this many, they read all
# A pair that a rule keeps apart gets this score, which is below any threshold.
APART_SCORE = -12.0


class ScoredLinks(NamedTuple):
    first: Array
    second: Array
    logits: Array
    closeness: Array  # by the dense retriever, or zeros
    is_apart: Array

    def take(self, rows: Array) -> "ScoredLinks":
        return ScoredLinks(*(column[rows] for column in self))

    def scores(self, weights: dict[str, float]) -> Array:
        """Return logits on the grouping scale."""
        mixed = weights["logit"] * self.logits + weights["cosine"] * self.closeness
        return np.where(self.is_apart, APART_SCORE, mixed + weights["constant"])


def judged_pairs(scores: PairScores, first: Array, second: Array) -> ScoredLinks:
    logits, is_apart = scores.exact(first, second)
    return ScoredLinks(first, second, logits, scores.closeness(first, second), is_apart)


def neighbour_pairs(scores: PairScores) -> Array:
    """Pair each question with its nearest others, and return those pairs as [2, pair]."""
    count = len(scores.texts)
    dense = scores.dense
    with progress("finding candidates", count) as advance:
        found = [_neighbours(scores.retrieved, dense, advance)]
    # Copies in other partitions may crowd out a question's neighbours in its own.
    partitions = pd.Series(scores.partitions).groupby(scores.partitions).indices
    for rows in map(np.asarray, partitions.values()):
        if 1 < len(rows) < count:
            inside = dense and dense.with_vectors(dense.vectors[rows]).with_graph()
            found.append(rows[_neighbours(scores.retrieved.take(rows), inside)])
    return _distinct(np.hstack(found), count)


def _distinct(pairs: Array, count: int) -> Array:
    lower, higher = np.sort(pairs, axis=0)
    return np.array(np.divmod(np.unique((lower * count + higher)[lower != higher]), count))


def scored_links(scores: PairScores, neighbours: Array, with_bm25: bool = False) -> ScoredLinks:
    """Score the `neighbours` that are close enough, and in one partition.

    `with_bm25` adds the neighbours by shared words, however far apart the encoder puts them.
    """
    count = len(scores.texts)
    if scores.dense:
        neighbours = neighbours[:, scores.closeness(*neighbours) >= MIN_CLOSENESS]
        if with_bm25:
            by_words = _neighbours(scores.retrieved, dense=None)
            neighbours = _distinct(np.hstack([neighbours, by_words]), count)
    first, second = neighbours[:, np.equal(*scores.partitions[neighbours])]
    # Neighbours side by side share a block, in which each question is read once.
    graph = sparse.csr_array((np.ones(len(first), bool), (first, second)), (count, count))
    order = np.argsort(np.argsort(csgraph.reverse_cuthill_mckee(graph))[first], kind="stable")
    first, second = first[order], second[order]
    if scores.model.sources.are_slow and len(first) > FEW_LINKS:
        logits, is_apart = _shortlisted(first, second, scores)
        return ScoredLinks(first, second, logits, scores.closeness(first, second), is_apart)
    return judged_pairs(scores, first, second)


def _shortlisted(first: Array, second: Array, scores: PairScores) -> tuple[Array, Array]:
    """Score each question's best links, and estimate the rest, which only propose groups.

    Without the estimates, a large group falls into pieces that no scored link joins.
    """
    logits, is_apart = scores.rough(first, second)
    count = len(scores.texts)
    is_read = _among_best(first, second, logits) & ~is_apart
    changes = scores.exact(first[is_read], second[is_read])[0] - logits[is_read]
    # Shift each link that was not read by the mean correction of its two questions' read links.
    read_ends = np.append(first[is_read], second[is_read])
    totals = np.bincount(read_ends, np.tile(changes, 2), count)
    usual = totals / np.bincount(read_ends, minlength=count).clip(min=1)
    logits[~is_read] += (usual[first] + usual[second])[~is_read] / 2
    logits[is_read] += changes
    return logits, is_apart


def _among_best(first: Array, second: Array, logits: Array) -> Array:
    """Is each link among the best few of either of its questions?"""
    ranks = pd.Series(np.tile(-logits, 2)).groupby(np.append(first, second)).rank("first")
    return np.asarray((ranks.to_numpy() <= SHORTLIST).reshape(2, -1).any(axis=0))


def _neighbours(
    questions: pa.Array, dense: Dense | None, advance: Advance = lambda amount: None
) -> Array:
    """Return pairs as [2, pair]. Each question is among its own neighbours."""
    retrievers = Retrievers(None if dense else Bm25.build(questions), dense)
    parts = []
    for start in range(0, len(questions), QUERIES_AT_ONCE):
        rows = slice(start, start + QUERIES_AT_ONCE)
        vectors = dense.vectors[rows] if dense else None
        found = retrievers.find(questions[rows], NEIGHBOURS + 1, vectors)
        parts.append([start + np.nonzero(found.supported)[0], found.rows[found.supported]])
        advance(len(found.rows))
    return np.hstack(parts)


def groups_at(
    count: int,
    scored: Links,
    dense: Dense | None,
    weights: dict[str, float],
    threshold_logit: float,
) -> Array:
    """Group by links whose scores are on the grouping scale that these `weights` give."""
    if not dense:
        return link_groups(count, scored, threshold_logit, None, 0)
    slope = max(weights["cosine"], MIN_SLOPE) / (1 - dense.encoder.unrelated_cosine)
    return link_groups(count, scored, threshold_logit, dense.vectors, slope)
