"""Finds the rows of a collection that might duplicate each query, and says why."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from competition.features.arrays import Array, Columns
from competition.search.bm25 import Bm25
from competition.search.boilerplate import Boilerplate
from competition.search.dense import Dense
from competition.serving.model import Model

# The retrievers give this many candidates between them.
CANDIDATES = 50
MIN_CLOSENESS = 0.25  # below this, the dense retriever does not support a row


class Candidates(NamedTuple):
    """The arrays are [query, candidate]."""

    rows: Array
    supported: Array  # false for a row found twice, or one that no retriever finds similar
    signals: Columns
    query_vectors: Array  # [query, dimension], with no dimensions if there is no dense retriever

    def scored(
        self,
        queries: pa.Array,
        texts_of: Callable[[Array], pa.Array],
        boilerplate: Boilerplate,
        dense: Dense | None,
        model: Model,
        weights: dict[str, float],
        shortlist: int,
    ) -> "Candidates":
        """Add the signal `logit`. The queries, and the rows that `texts_of` gives, are cleaned.

        A model's slow sources read only each query's best `shortlist` candidates, as ranked with
        the gate shut. The other candidates are dropped.
        """
        asking = np.nonzero(self.supported)[0]
        used, places = np.unique(self.rows[self.supported], return_inverse=True)
        texts = pa.concat_arrays([queries, texts_of(used)])
        dense = dense and dense.with_vectors(np.vstack([self.query_vectors, dense.vectors[used]]))
        known = dense.known_vectors(boilerplate.strip(texts)) if dense else None
        prepared = model.preparation.pairs(texts, asking, len(queries) + places)
        logits = np.zeros(self.rows.shape)
        found = self._replace(signals=self.signals | {"logit": logits})

        best = self.supported
        if model.sources.are_slow:
            logits[best] = model.logits(prepared, known, gate_shut=True)
            best = best & (found.ranked(weights).argsort(axis=1) < shortlist)
        logits[best] = model.logits(prepared.take(best[self.supported]), known)
        return found._replace(supported=best)

    def ranked(self, weights: dict[str, float]) -> Array:
        """Return the order of each query's candidates: best first, and unsupported ones last."""
        scores = sum(weights.get(name, 0) * signal for name, signal in self.signals.items())
        return np.argsort(np.where(self.supported, -scores, np.inf), axis=1, kind="stable")


@dataclass(frozen=True)
class Retrievers:
    bm25: Bm25 | None
    dense: Dense | None

    def of_rows(self, rows: Array, texts: pa.Array) -> "Retrievers":
        """Return retrievers for only these rows of the collection, whose `texts` are given."""
        dense = self.dense and self.dense.with_vectors(self.dense.vectors[rows]).with_graph()
        return Retrievers(self.bm25 and Bm25.build(texts), dense)

    def find(
        self,
        queries: pa.Array,
        count: int,
        vectors: Array | None = None,
        own_rows: Array | None = None,
    ) -> Candidates:
        """Each retriever gives `count` rows. Pass the queries' `vectors` if they are known.

        If the queries are in the collection, pass their `own_rows`, which are then left out.
        """
        rows = np.empty((len(queries), 0), int)
        signals = {}
        if self.dense:
            vectors = self.dense.embed(queries) if vectors is None else vectors
            rows = self.dense.nearest(vectors, count)
        supported = np.zeros_like(rows, bool)
        if self.bm25:
            rows, scores = self.bm25.retrieve(queries, count, also=rows)
        first = _first_occurrences(rows) & (True if own_rows is None else rows != own_rows[:, None])
        if self.bm25:
            best = (scores * first).max(axis=1, keepdims=True)
            signals["bm25"] = scores / best.clip(min=1e-9)
            supported = scores > 0
        if self.dense and vectors is not None:
            cosines = [np.einsum("ij,ij->i", vectors, self.dense.vectors[one]) for one in rows.T]
            signals["cosine"] = self.dense.closeness(np.column_stack(cosines))
            supported |= signals["cosine"] >= MIN_CLOSENESS
        filled = np.asarray(pc.not_equal(queries, ""))[:, None]
        return Candidates(
            rows,
            supported & first & filled,
            signals,
            np.empty((len(rows), 0)) if vectors is None else vectors,
        )


def _first_occurrences(rows: Array) -> Array:
    order = np.argsort(rows, axis=1, kind="stable")
    is_new = np.diff(np.take_along_axis(rows, order, axis=1), axis=1, prepend=-1) != 0
    first = np.empty_like(is_new)
    np.put_along_axis(first, order, is_new, axis=1)
    return first
