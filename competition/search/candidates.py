"""Finds the rows of a collection that might duplicate each query, and says why."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from competition.features.arrays import Array, Columns
from competition.search.bm25 import Bm25
from competition.search.dense import Dense

CANDIDATES = 50  # shared between the retrievers
MIN_CLOSENESS = 0.25  # below this, the dense retriever does not support a row


class Candidates(NamedTuple):
    """Every array is [query, candidate]."""

    rows: Array
    supported: Array  # false for a repeat, and where no retriever sees any likeness
    signals: Columns

    def scored(
        self, queries: pa.Array, questions: pa.Array, logits_of: Callable[..., Array]
    ) -> "Candidates":
        """Add the signal `logit`."""
        asking, logits = np.nonzero(self.supported)[0], np.zeros(self.rows.shape)
        used, places = np.unique(self.rows[self.supported], return_inverse=True)
        texts = pa.concat_arrays([queries, questions.take(used)])
        logits[self.supported] = logits_of(texts, asking, len(queries) + places)
        return self._replace(signals=self.signals | {"logit": logits})

    def ranked(self, weights: dict[str, float]) -> Array:
        """Each query's places, best first and the unsupported last."""
        scores = sum(weights.get(name, 0) * signal for name, signal in self.signals.items())
        return np.argsort(np.where(self.supported, -scores, np.inf), axis=1, kind="stable")


@dataclass(frozen=True)
class Retrievers:
    bm25: Bm25 | None
    dense: Dense | None

    def find(
        self,
        queries: pa.Array,
        count: int,
        vectors: Array | None = None,
        own_rows: Array | None = None,
    ) -> Candidates:
        """Each retriever gives `count` rows. Pass the queries' `vectors` if they are known.

        Queries that stand in the collection themselves are not found at their `own_rows`.
        """
        rows, signals = np.empty((len(queries), 0), int), {}
        if self.dense:
            vectors = self.dense.encoder.embed(queries) if vectors is None else vectors
            rows = self.dense.nearest(vectors, count)
        supported = np.zeros_like(rows, bool)
        if self.bm25:
            rows, scores = self.bm25.retrieve(queries, count, also=rows)
        first = _first_occurrences(rows) & (True if own_rows is None else rows != own_rows[:, None])
        if self.bm25:
            best = (scores * first).max(axis=1, keepdims=True)
            signals["bm25"], supported = scores / best.clip(min=1e-9), scores > 0
        if self.dense and vectors is not None:
            cosines = [np.einsum("ij,ij->i", vectors, self.dense.vectors[one]) for one in rows.T]
            signals["cosine"] = self.dense.closeness(np.column_stack(cosines))
            supported |= signals["cosine"] >= MIN_CLOSENESS
        filled = np.asarray(pc.not_equal(queries, ""))[:, None]
        return Candidates(rows, supported & first & filled, signals)


def _first_occurrences(rows: Array) -> Array:
    order = np.argsort(rows, axis=1, kind="stable")
    is_new = np.diff(np.take_along_axis(rows, order, axis=1), axis=1, prepend=-1) != 0
    first = np.empty_like(is_new)
    np.put_along_axis(first, order, is_new, axis=1)
    return first
