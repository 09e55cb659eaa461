"""Scores the test pairs in chunks. Their columns wait in the cache, so memory follows one chunk."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from competition.features.arrays import Array, Columns
from competition.features.corpus import Corpus
from competition.features.lexicon import Lexicon
from competition.features.text import text_features
from competition.models.stacking.stack import Stack
from competition.reading.pairs import PairTable
from competition.runtime.compute import Compute
from competition.runtime.jobs import Task
from competition.runtime.log import progress
from competition.scoring.scorer import BaseScorer, Chunk, score_chunk

MoreColumns = Callable[[Array], Columns]  # gives further columns for some rows


@dataclass(frozen=True)
class TestPairs:
    pairs: PairTable
    scorer: BaseScorer
    chunk_rows: int
    compute: Compute

    def score_base_models(self) -> Columns:
        """Compute every chunk's columns, and return the base models' logits."""
        for _ in self._feature_chunks():
            pass  # this fills the cache
        parts = [{name: one[name] for name in self.scorer.fits} for one in self._model_chunks()]
        return {name: np.concatenate([part[name] for part in parts]) for name in self.scorer.fits}

    def score_stack(self, stack: Stack, more: MoreColumns | None = None) -> Array:
        parts = []
        with progress("test pairs", len(self.pairs)) as advance:
            for columns in self.chunks(more):
                parts.append(stack.score(columns))
                advance(len(parts[-1]))
        return np.concatenate(parts, dtype=np.float64)

    def chunks(self, more: MoreColumns | None = None) -> Iterator[Columns]:
        """Yield each chunk's inputs to the text stack, and any `more` columns for its rows."""
        starts = range(0, len(self.pairs), self.chunk_rows)
        for start, features, models in zip(
            starts, self._feature_chunks(), self._model_chunks(), strict=True
        ):
            rows = np.arange(start, min(start + self.chunk_rows, len(self.pairs)))
            yield features | models | (more(rows) if more else {})

    def _feature_chunks(self) -> Iterator[Columns]:
        return self.compute.map("test features", _features, self.scorer.lexicon, self._jobs())

    def _model_chunks(self) -> Iterator[Columns]:
        return self.compute.map("test models", score_chunk, self.scorer, self._jobs())

    def _jobs(self) -> list[Chunk]:
        size, pairs = self.chunk_rows, self.pairs
        return [
            Chunk(pairs.question1[start : start + size], pairs.question2[start : start + size])
            for start in range(0, len(pairs), size)
        ]


def _features(lexicon: Lexicon, chunk: Chunk, task: Task) -> Columns:
    return text_features(Corpus.of(*chunk), lexicon)
