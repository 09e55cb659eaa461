"""Asks the model about pairs of a list's questions, and never about one pair twice."""

import numpy as np
import pyarrow as pa

from competition.features.arrays import Array, combine_hashes, hash_strings, is_among
from competition.reading.block import BLOCK_ROWS
from competition.runtime.cache import Cache, cache_key
from competition.runtime.code_digests import code_digest
from competition.runtime.log import progress
from competition.scoring.model import Model
from competition.search.dense import Dense
from competition.search.linkage import row_dots
from competition.sources.source import KnownVectors

SLOW_PAIRS_AT_ONCE = 1000  # few enough for the progress to show


class PairScores:
    """`texts` are cleaned by the model. `dense` holds the vectors of the `retrieved` ones."""

    def __init__(
        self,
        model: Model,
        texts: pa.Array,
        retrieved: pa.Array,
        dense: Dense | None,
        cache: Cache | None = None,
    ) -> None:
        self.model, self.texts, self.retrieved, self.dense = model, texts, retrieved, dense
        self._known = KnownVectors(dense.network, retrieved, dense.vectors) if dense else None
        self._hashes = hash_strings(texts)
        self._cache, self._entry = cache or Cache(None), ""
        if self._cache.folder:
            self._entry = f"pair_scores-{cache_key(code_digest(Model.__module__), model)}"
        self._scored = self._cache.load(self._entry) or {  # sorted by key
            "keys": np.empty(0, np.uint64),
            "logits": np.empty(0),
            "is_apart": np.empty(0, bool),
        }

    def exact(self, first: Array, second: Array) -> tuple[Array, Array]:
        """Return `predict`'s logits, and whether a rule keeps each pair apart."""
        keys = combine_hashes(*np.sort([self._hashes[first], self._hashes[second]], axis=0))
        distinct, places = np.unique(keys, return_index=True)
        new = np.sort(places[~is_among(self._scored["keys"], distinct)])
        if len(new):
            logits, is_apart = self._score(first[new], second[new], gate_shut=False)
            added = {"keys": keys[new], "logits": logits, "is_apart": is_apart}
            order = np.argsort(np.append(self._scored["keys"], keys[new]))
            both = {name: np.append(self._scored[name], added[name])[order] for name in added}
            self._scored = self._cache.store(self._entry, both)
        found = np.searchsorted(self._scored["keys"], keys)
        return self._scored["logits"][found], self._scored["is_apart"][found]

    def quick(self, first: Array, second: Array) -> tuple[Array, Array]:
        """Return the same without the model's slow sources, to choose which pairs those read."""
        return self._score(first, second, gate_shut=True)

    def closeness(self, first: Array, second: Array) -> Array:
        """Return the dense retriever's closeness of each pair, or zeros if there is none."""
        if not self.dense:
            return np.zeros(len(first))
        return self.dense.closeness(row_dots(self.dense.vectors, first, second))

    def _score(self, first: Array, second: Array, gate_shut: bool) -> tuple[Array, Array]:
        model, logits, is_apart = self.model, np.empty(len(first)), np.empty(len(first), bool)
        size = SLOW_PAIRS_AT_ONCE if model.sources.are_slow and not gate_shut else BLOCK_ROWS
        with progress("scoring pairs", len(first)) as advance:
            for start in range(0, len(first), size):
                block = slice(start, start + size)
                prepared = model.preparation.pairs(self.texts, first[block], second[block])
                logits[block] = model.logits(prepared, self._known, gate_shut)
                is_apart[block] = prepared.rulings.is_apart
                advance(len(prepared.first))
        return logits, is_apart
