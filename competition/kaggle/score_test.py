"""Scores the test pairs in chunks. Their columns wait in the cache, so memory follows one chunk."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from competition.columns.jobs import Chunk, needs_of, score_chunk
from competition.columns.sources import Sources
from competition.columns.text import TextFeatures
from competition.features.arrays import Array, Columns
from competition.models.stacking.gate import Gate
from competition.models.stacking.stack import Stack
from competition.reading.pairs import PairTable
from competition.runtime.compute import Compute
from competition.runtime.log import progress
from competition.training.text_model import TextModel

MoreColumns = Callable[[Array], Columns]  # gives further columns for some rows


@dataclass(frozen=True)
class ChunkedTestSet:
    """The prepared test pairs, with the fitted sources that give their columns."""

    pairs: PairTable
    sources: Sources
    chunk_rows: int
    compute: Compute

    def score_base_models(self, names: list[str]) -> Columns:
        """Compute every chunk's columns, and return these base models' logits."""
        for _ in self._feature_chunks():
            pass  # this fills the cache
        parts = [{name: one[name] for name in names} for one in self._model_chunks()]
        return {name: np.concatenate([part[name] for part in parts]) for name in names}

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
        """The text features are cached on their own, so that a new one rescores no network."""
        return self._chunks_of("test features", are_text_features=True)

    def _model_chunks(self) -> Iterator[Columns]:
        return self._chunks_of("test models", are_text_features=False)

    def _chunks_of(self, label: str, are_text_features: bool) -> Iterator[Columns]:
        listed = self.sources.listed
        chosen = [one for one in listed if isinstance(one, TextFeatures) == are_text_features]
        sources = replace(
            self.sources, listed=chosen, gate=Gate() if are_text_features else self.sources.gate
        )
        needs = needs_of(chosen, min(self.chunk_rows, len(self.pairs)))
        return self.compute.map(label, score_chunk, sources, self._jobs(), needs)

    def _jobs(self) -> list[Chunk]:
        size = self.chunk_rows
        pairs = self.pairs
        return [
            Chunk(pairs.question1[start : start + size], pairs.question2[start : start + size])
            for start in range(0, len(pairs), size)
        ]


class TestScores(NamedTuple):
    chunked: ChunkedTestSet
    logits: Columns  # of each base model and the text stack


def score_test_pairs(
    test: PairTable, text: TextModel, chunk_rows: int, compute: Compute
) -> TestScores:
    first_level = text.first_level
    prepared, rule_results = first_level.dataset.preparation.table(test)
    chunked = ChunkedTestSet(prepared, first_level.sources, chunk_rows, compute)
    with compute.stage("test: features and base models"):
        logits = chunked.score_base_models(list(first_level.base_models))
    with compute.stage("test: text stack"):
        logits["text_stack"] = rule_results.applied(chunked.score_stack(text.stack.stack))
    return TestScores(chunked, logits)
