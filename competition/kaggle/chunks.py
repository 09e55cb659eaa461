"""Streams the test pairs in chunks, so that memory follows the chunk."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from competition.errors import InputError
from competition.features.arrays import Array, Columns
from competition.features.corpus import Corpus
from competition.models.interface import ModelError
from competition.models.stacking.stack import Stack
from competition.reading.pairs import PairTable
from competition.runtime.cache import Cache, Entry
from competition.runtime.code_digests import code_digest
from competition.runtime.digests import digest
from competition.runtime.terminal import progress
from competition.runtime.workers import Advance, Workers
from competition.scoring.scorer import InputScorer, joined


class Chunk(NamedTuple):
    rows: Array
    entries: dict[str, str]  # each part's name in the cache


class Request(NamedTuple):
    question1: pa.Array
    question2: pa.Array
    entries: dict[str, str]  # the parts that are missing


class Chunks:
    """The text stack's inputs for the test pairs. They wait in the cache, not in memory."""

    def __init__(self, test: PairTable, scorer: InputScorer, size: int, cache: Cache) -> None:
        self.test, self.scorer, self.cache = test, scorer, cache
        keys = scorer.part_keys()
        self.chunks = []
        for start in range(0, len(test), size):
            texts = digest(test.question1.slice(start, size), test.question2.slice(start, size))
            names = {part: f"test-{part}-{digest(key, texts)}" for part, key in keys.items()}
            self.chunks.append(Chunk(np.arange(start, min(start + size, len(test))), names))

    def score_base_models(self, workers: Workers) -> dict[str, Array]:
        """Fill the cache with every chunk's inputs, and return the base models' logits."""
        with progress("test pairs", len(self.test)) as advance:

            def requests() -> Iterator[Request]:
                for chunk in self.chunks:
                    entries = chunk.entries.items()
                    missing = [part for part, name in entries if not self.cache.load(name)]
                    if missing:
                        yield self._request(chunk, missing)
                    else:
                        advance(len(chunk.rows))

            for request, parts in workers.map(score_chunk, self.scorer, requests(), advance):
                for part, columns in parts.items():
                    self.cache.store(request.entries[part], columns)
        return {
            name: np.concatenate([self._part(chunk, name)[name] for chunk in self.chunks])
            for name in self.scorer.fits
        }

    def score_stack(
        self, name: str, stack: Stack, more: Callable[[Array], Columns] = lambda rows: {}
    ) -> Array:
        """The stack's logits. `more` gives some rows' columns beyond the text stack's."""

        def score(chunk: Chunk, columns: Columns) -> Entry:
            return {"logits": stack.score(self.columns(chunk) | columns)}

        stack_key = digest(code_digest(Stack.__module__), stack.content)
        logits = np.empty(len(self.test))
        with progress(f"{name} on test pairs", len(logits)) as advance:
            for chunk in self.chunks:
                columns = more(chunk.rows)
                key = digest(stack_key, chunk.entries, columns)
                entry = self.cache.fetch(f"test-{name}-{key}", partial(score, chunk, columns))
                logits[chunk.rows] = entry["logits"]
                advance(len(chunk.rows))
        return logits

    def columns(self, chunk: Chunk) -> Columns:
        return joined(self._part(chunk, part) for part in chunk.entries)

    def _request(self, chunk: Chunk, parts: list[str]) -> Request:
        pairs = self.test.take(chunk.rows)
        return Request(
            pairs.question1, pairs.question2, {part: chunk.entries[part] for part in parts}
        )

    def _part(self, chunk: Chunk, part: str) -> Columns:
        def again() -> Entry:  # someone has emptied the cache since it was filled
            return score_chunk(self.scorer, self._request(chunk, [part]), lambda amount: None)[part]

        return self.cache.fetch(chunk.entries[part], again)


def score_chunk(scorer: InputScorer, request: Request, advance: Advance) -> dict[str, Columns]:
    try:
        parts = scorer.score(Corpus.of(request.question1, request.question2), request.entries)
    except ModelError as error:
        raise InputError(f"A base model cannot score the test pairs: {error}.") from error
    advance(len(request.question1))
    return parts
