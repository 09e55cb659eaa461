"""Finds and scores a collection's likely duplicates."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse
from scipy.sparse import csgraph

from competition.features.arrays import Array
from competition.runtime.log import progress
from competition.search.bm25 import Bm25
from competition.search.candidates import Retrievers
from competition.search.dense import Dense
from competition.search.linkage import NEIGHBOURS, Links, link_groups
from competition.search.pair_scores import PairScores

# A pair that is less close than this is not worth scoring.
MIN_CLOSENESS = 0.6
# An unscored pair is taken to lose at least this much logit for each unit of closeness.
MIN_SLOPE = 20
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


def scored_links(scores: PairScores) -> ScoredLinks:
    """Pair each question with its nearest others, and score the best of those pairs."""
    count, dense = len(scores.texts), scores.dense
    ends = np.sort(_neighbours(scores.retrieved, dense), axis=0)
    first, second = np.divmod(np.unique((ends[0] * count + ends[1])[ends[0] != ends[1]]), count)
    # Neighbours side by side share a block, in which each question is read once.
    graph = sparse.csr_array((np.ones(len(first), bool), (first, second)), (count, count))
    order = np.argsort(np.argsort(csgraph.reverse_cuthill_mckee(graph))[first], kind="stable")
    first, second = first[order], second[order]
    if scores.model.sources.are_slow and len(first) > FEW_LINKS:
        logits, is_apart = _shortlisted(first, second, scores)
    else:
        logits, is_apart = scores.exact(first, second)
    return ScoredLinks(first, second, logits, scores.closeness(first, second), is_apart)


def _shortlisted(first: Array, second: Array, scores: PairScores) -> tuple[Array, Array]:
    """Score each question's best links, and estimate the rest, which only propose groups.

    Without the estimates, a large group falls into pieces that no scored link joins.
    """
    (logits, is_apart), count = scores.quick(first, second), len(scores.texts)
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


def _neighbours(questions: pa.Array, dense: Dense | None) -> Array:
    """Return pairs as [2, pair]. Each question is among its own neighbours."""
    retrievers, parts = Retrievers(None if dense else Bm25.build(questions), dense), []
    with progress("finding candidates", len(questions)) as advance:
        for start in range(0, len(questions), QUERIES_AT_ONCE):
            rows = slice(start, start + QUERIES_AT_ONCE)
            found = retrievers.find(
                questions[rows], NEIGHBOURS + 1, dense.vectors[rows] if dense else None
            )
            near = found.signals["cosine"] >= MIN_CLOSENESS if dense else found.supported
            parts.append([start + np.nonzero(near)[0], found.rows[near]])
            advance(len(near))
    return np.hstack(parts)


def groups_at(
    count: int, links: ScoredLinks, dense: Dense | None, weights: dict[str, float], cut: float
) -> Array:
    scored = Links(links.first, links.second, links.scores(weights))
    if not dense:
        return link_groups(count, scored, cut, None, 0)
    slope = max(weights["cosine"], MIN_SLOPE) / (1 - dense.encoder.unrelated_cosine)
    return link_groups(count, scored, cut, dense.vectors, slope)
