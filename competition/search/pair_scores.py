"""Scores candidate pairs. A model's slow parts read only those that matter."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from competition.features.arrays import Array
from competition.features.openings import without_shared_openings
from competition.reading.block import BLOCK_ROWS
from competition.runtime.log import progress
from competition.scoring.model import Model
from competition.search.dense import Dense
from competition.search.linkage import row_dots

CAREFUL_PAIRS_AT_ONCE = 2000  # few enough for the progress to show


class CandidatePairs(NamedTuple):
    """Pairs of rows of `texts`, with the retriever's `vectors` of those if there is one."""

    texts: pa.Array
    first: Array
    second: Array
    vectors: Array | None
    are_starters_vectors: bool

    @classmethod
    def of(
        cls,
        texts: pa.Array,
        first: Array,
        second: Array,
        dense: Dense | None,
        model: Model,
    ) -> "CandidatePairs":
        """`dense` holds the texts' vectors. Two texts with a long shared opening lose it."""
        count, vectors = len(texts), dense.vectors if dense else None
        texts, first, second = without_shared_openings(texts, first, second)
        if dense and vectors is not None and len(texts) > count:
            vectors = np.vstack([vectors, dense.encoder.embed(texts[count:]).astype(np.float16)])
        return cls(
            texts, first, second, vectors, bool(dense and model.scorer.shares_encoder(dense.name))
        )

    def cosines(self) -> Array:
        assert self.vectors is not None
        return row_dots(self.vectors, self.first, self.second)

    def logits(self, model: Model, rows: Array, rough: bool = False) -> Array:
        size = CAREFUL_PAIRS_AT_ONCE if model.scorer.has_rough_scores and not rough else BLOCK_ROWS
        vectors, logits = self.vectors if self.are_starters_vectors else None, np.empty(len(rows))
        with progress("scoring pairs", len(rows)) as advance:
            for start in range(0, len(rows), size):
                block = rows[start : start + size]
                logits[start : start + size] = model.logits(
                    self.texts, self.first[block], self.second[block], rough, vectors
                )
                advance(len(block))
        return logits
