"""Streams the test pairs in chunks, so that memory follows the chunk."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from competition.cache import Entry
from competition.digests import code_digest, digest
from competition.errors import InputError
from competition.run import Run
from competition.scorer import FEATURES, InputScorer, side_by_side
from competition.terminal import progress
from competition.workers import Advance
from features.arrays import Array
from features.corpus import Corpus
from models.interface import ModelError
from models.stack import Stack


class Chunk(NamedTuple):
    rows: Array
    entries: dict[str, str]  # each part's name in the cache


class Request(NamedTuple):
    question1: pa.Array
    question2: pa.Array
    entries: dict[str, str]  # the parts that are missing


class Chunks:
    """The text stack's inputs for the test pairs. They wait in the cache, not in memory."""

    def __init__(self, run: Run, scorer: InputScorer) -> None:
        self.run, self.scorer = run, scorer
        common = digest(code_digest("features.lexicon"), scorer.lexicon.arrays)
        keys = {FEATURES: code_digest("features.text")} | {
            name: digest(code_digest(f"models.{name}"), scorer.settings[name], fits)
            for name, fits in scorer.fits.items()
        }
        size, test = run.settings.chunk_rows, run.test
        self.chunks = []
        for start in range(0, len(test), size):
            texts = digest(test.question1.slice(start, size), test.question2.slice(start, size))
            names = {
                part: f"test-{part}-{digest(common, key, texts)}" for part, key in keys.items()
            }
            self.chunks.append(Chunk(np.arange(start, min(start + size, len(test))), names))

    def score_base_models(self) -> dict[str, Array]:
        """Fill the cache with every chunk's inputs, and return the base models' logits."""
        cache, workers = self.run.cache, self.run.workers
        with progress("test pairs", len(self.run.test)) as advance:

            def requests() -> Iterator[Request]:
                for chunk in self.chunks:
                    missing = [part for part, name in chunk.entries.items() if not cache.load(name)]
                    if missing:
                        yield self._request(chunk, missing)
                    else:
                        advance(len(chunk.rows))

            for request, parts in workers.map(score_chunk, self.scorer, requests(), advance):
                for part, values in parts.items():
                    cache.store(request.entries[part], {"values": values})
        return {
            name: np.concatenate([self._part(chunk, name) for chunk in self.chunks])
            for name in self.scorer.fits
        }

    def score_stack(
        self, name: str, stack: Stack, more_inputs: Callable[[Array], list[Array]] = lambda rows: []
    ) -> Array:
        """The stack's logits. `more_inputs` gives some rows' columns beyond the text stack's."""

        def score(chunk: Chunk, more: list[Array]) -> Entry:
            return {"logits": stack.logits(side_by_side(self.inputs(chunk), *more))}

        models = [np.frombuffer(booster.model, np.uint8) for booster in stack.boosters.values()]
        stack_key = digest(code_digest("models.stack"), models, stack.weights)
        logits = np.empty(len(self.run.test))
        with progress(f"{name} on test pairs", len(logits)) as advance:
            for chunk in self.chunks:
                more = more_inputs(chunk.rows)
                key = digest(stack_key, chunk.entries, more)
                entry = self.run.cache.fetch(f"test-{name}-{key}", partial(score, chunk, more))
                logits[chunk.rows] = entry["logits"]
                advance(len(chunk.rows))
        return logits

    def inputs(self, chunk: Chunk) -> Array:
        return side_by_side(*(self._part(chunk, part) for part in chunk.entries))

    def _request(self, chunk: Chunk, parts: list[str]) -> Request:
        pairs = self.run.test.take(chunk.rows)
        return Request(
            pairs.question1, pairs.question2, {part: chunk.entries[part] for part in parts}
        )

    def _part(self, chunk: Chunk, part: str) -> Array:
        def again() -> Entry:  # someone has emptied the cache since it was filled
            request = self._request(chunk, [part])
            return {"values": score_chunk(self.scorer, request, lambda amount: None)[part]}

        return self.run.cache.fetch(chunk.entries[part], again)["values"]


def score_chunk(scorer: InputScorer, request: Request, advance: Advance) -> Entry:
    try:
        parts = scorer.score(Corpus(request.question1, request.question2), request.entries)
    except ModelError as error:
        raise InputError(f"A base model cannot score the test pairs: {error}.") from error
    advance(len(request.question1))
    return parts
