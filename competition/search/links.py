"""Finds and scores a collection's likely duplicates, and groups its rows by them."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse
from scipy.sparse import csgraph

from competition.features.arrays import Array
from competition.runtime.log import progress
from competition.scoring.model import Model
from competition.search.bm25 import Bm25
from competition.search.candidates import Retrievers
from competition.search.dense import Dense
from competition.search.linkage import NEIGHBOURS, Links, link_groups
from competition.search.pair_scores import CandidatePairs

MIN_CLOSENESS = 0.6  # of a pair worth scoring
MIN_SLOPE = 20  # how fast the logit falls with closeness, where nothing says that it falls faster
QUERIES_AT_ONCE = 2000
CAREFUL_LINKS = 2  # of each question, that a model's slow parts read
FEW_LINKS = 2000  # up to this many, they read all


class ScoredLinks(NamedTuple):
    first: Array
    second: Array
    logits: Array
    closeness: Array  # by the dense retriever, or zeros
    is_exact: Array  # false where the slow parts did not read the pair

    def scores(self, weights: dict[str, float]) -> Array:
        """Return logits on the grouping scale."""
        mixed = weights["logit"] * self.logits + weights["cosine"] * self.closeness
        return np.asarray(mixed + weights["constant"])


def scored_links(questions: pa.Array, model: Model, dense: Dense | None) -> ScoredLinks:
    """Pair each question with its nearest others, and score each such pair once."""
    count = len(questions)
    ends = np.sort(_neighbours(questions, dense), axis=0)
    first, second = np.divmod(np.unique((ends[0] * count + ends[1])[ends[0] != ends[1]]), count)
    # Neighbours side by side share a block, in which each question is read once.
    graph = sparse.csr_array((np.ones(len(first), bool), (first, second)), (count, count))
    order = np.argsort(np.argsort(csgraph.reverse_cuthill_mckee(graph))[first], kind="stable")
    first, second, rows = first[order], second[order], np.arange(len(order))

    pairs = CandidatePairs.of(questions, first, second, dense, model)
    rough = model.scorer.has_rough_scores and len(rows) > FEW_LINKS
    logits, is_exact = pairs.logits(model, rows, rough), np.full(len(rows), not rough)
    if rough:
        is_exact = _among_best(first, second, logits)
        changes = pairs.logits(model, rows[is_exact]) - logits[is_exact]
        # An unread link moves as its two questions' read links did, on average.
        read_ends = np.append(first[is_exact], second[is_exact])
        usual = np.bincount(read_ends, np.tile(changes, 2), count) / np.bincount(
            read_ends, minlength=count
        ).clip(min=1)
        logits[~is_exact] += (usual[first] + usual[second])[~is_exact] / 2
        logits[is_exact] += changes
    closeness = dense.closeness(pairs.cosines()) if dense else np.zeros(len(rows))
    return ScoredLinks(first, second, logits, closeness, is_exact)


def _among_best(first: Array, second: Array, logits: Array) -> Array:
    """Is each link among the best few of either of its questions?"""
    ranks = pd.Series(np.tile(-logits, 2)).groupby(np.append(first, second)).rank("first")
    return np.asarray((ranks.to_numpy() <= CAREFUL_LINKS).reshape(2, -1).any(axis=0))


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
