"""Asks the model about pairs of a list's questions, and never about one pair twice."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from competition.cleaning.details import find_details
from competition.cleaning.preparation import APART_LOGIT, RULES
from competition.deduplication.linkage import row_dots
from competition.features.arrays import Array, Columns, combine_hashes, hash_strings, is_among
from competition.reading.block import BLOCK_ROWS
from competition.runtime.cache import Cache, cache_key
from competition.runtime.code_digests import code_digest
from competition.runtime.log import progress
from competition.search.dense import Dense
from competition.serving.model import Model

SLOW_PAIRS_AT_ONCE = 1000  # few enough for the progress to show
RULE_NAMES = np.array(["", *RULES])  # a pair's rule is held as its place here


class PairScores:
    """`texts` are cleaned by the model. `dense` holds the vectors of the `retrieved` ones.

    With `partitions`, two texts are kept apart unless they have the same value there.
    """

    def __init__(
        self,
        model: Model,
        texts: pa.Array,
        retrieved: pa.Array,
        dense: Dense | None,
        cache: Cache | None = None,
        partitions: Array | None = None,
    ) -> None:
        self.model = model
        self.texts = texts
        self.retrieved = retrieved
        self.dense = dense
        self.partitions = np.zeros(len(texts), np.uint64) if partitions is None else partitions
        self._known = dense.known_vectors(retrieved) if dense else None
        self._hashes = hash_strings(texts)
        self._cache = cache or Cache(None)
        self._entry = ""
        if self._cache.folder:
            self._entry = f"pair_scores-{cache_key(code_digest(__name__), model)}"
        nothing: Columns = {
            "keys": np.empty(0, np.uint64),  # sorted
            "logits": np.empty(0),  # NaN for a pair that a rule separates, until it is read
            "rules": np.empty(0, np.int8),
        }
        self._scored = self._cache.load(self._entry) or nothing

    def exact(self, first: Array, second: Array) -> tuple[Array, Array]:
        """Return `predict`'s logits, and whether each pair is kept apart, and so was not read."""
        is_apart = self.partitions[first] != self.partitions[second]
        logits = np.full(len(first), APART_LOGIT)
        rows = np.flatnonzero(~is_apart)
        places = self._look_up(first[rows], second[rows], read_apart=False)
        is_apart[rows] = self._scored["rules"][places] > 0
        logits[rows] = self._scored["logits"][places]
        return np.where(is_apart, APART_LOGIT, logits), is_apart

    def shown(self, first: Array, second: Array) -> Array:
        """Return `predict`'s logits for the output, even of pairs that a rule separates."""
        places = self._look_up(first, second, read_apart=True)
        return self._scored["logits"][places]

    def rows_of(self, texts: pa.Array) -> Array:
        return np.asarray(pc.index_in(texts, self.texts).to_numpy())

    def rough(self, first: Array, second: Array) -> tuple[Array, Array]:
        """Like `exact`, but without the model's slow sources, to choose which pairs those read."""
        logits, rules = self._score(first, second, gate_shut=True, read_apart=False)
        is_apart = (rules > 0) | (self.partitions[first] != self.partitions[second])
        return np.where(is_apart, APART_LOGIT, logits), is_apart

    def rules(self, first: Array, second: Array) -> Array:
        """Name the model's rule that separates each pair, or give ''. No network runs."""
        prepared = self.model.preparation.pairs(self.texts, first, second)
        return RULE_NAMES[prepared.rule_results.rule_numbers]

    def details_differ(self, first: Array, second: Array) -> Array:
        """Lists heed details with any model, even one with no rules, unless its labels object."""
        if "details" in self.model.preparation.overruled:
            return np.zeros(len(first), bool)
        used, places = np.unique(np.append(first, second), return_inverse=True)
        return find_details(self.retrieved.take(used)).differ(*places.reshape(2, -1))

    def closeness(self, first: Array, second: Array) -> Array:
        """Return the dense retriever's closeness of each pair, or zeros if there is none."""
        if not self.dense:
            return np.zeros(len(first))
        return self.dense.closeness(row_dots(self.dense.vectors, first, second))

    def _look_up(self, first: Array, second: Array, read_apart: bool) -> Array:
        """Return the pairs' places among the scored ones, after scoring those that are new."""
        scored = self._scored
        keys = combine_hashes(*np.sort([self._hashes[first], self._hashes[second]], axis=0))
        done = scored["keys"][~np.isnan(scored["logits"])] if read_apart else scored["keys"]
        distinct, rows = np.unique(keys, return_index=True)
        new = np.sort(rows[~is_among(done, distinct)])
        if len(new):
            logits, rules = self._score(first[new], second[new], False, read_apart)
            added = {"keys": keys[new], "logits": logits, "rules": rules}
            # Where a key stands twice, `unique` takes the first, which is the new one.
            order = np.unique(np.append(keys[new], scored["keys"]), return_index=True)[1]
            scored.update({name: np.append(added[name], scored[name])[order] for name in added})
            self._cache.store(self._entry, scored)
        return np.searchsorted(scored["keys"], keys)

    def _score(
        self, first: Array, second: Array, gate_shut: bool, read_apart: bool
    ) -> tuple[Array, Array]:
        model = self.model
        logits = np.full(len(first), np.nan)
        rules = np.empty(len(first), np.int8)
        size = SLOW_PAIRS_AT_ONCE if model.sources.are_slow and not gate_shut else BLOCK_ROWS
        with progress("scoring pairs", len(first)) as advance:
            for start in range(0, len(first), size):
                block = slice(start, start + size)
                prepared = model.preparation.pairs(self.texts, first[block], second[block])
                rules[block] = prepared.rule_results.rule_numbers
                read = np.flatnonzero((rules[block] == 0) | read_apart)
                logits[start + read] = model.logits(prepared.take(read), self._known, gate_shut)
                advance(len(prepared.first))
        return logits, rules
