"""The base models' and the encoder's columns for any pairs. The text features join them later."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from competition.features.arrays import Columns
from competition.features.corpus import Corpus
from competition.features.lexicon import Lexicon
from competition.models.interface import Pairs, Scorer, StrictSettings, Weights
from competition.models.pretrained.encoder import Encoder
from competition.models.registry import BASE_MODELS
from competition.models.stacking.cascade import Cascade
from competition.models.stacking.gate import Gate
from competition.runtime import threads  # noqa: F401  (importing it makes forks safe)
from competition.runtime.devices import local_device
from competition.runtime.jobs import Task
from competition.scoring.encoders import Pretrained
from competition.scoring.starter import KnownVectors, LoadedStarter, Starter


@dataclass(frozen=True)
class BaseScorer:
    lexicon: Lexicon
    settings: dict[str, StrictSettings]
    fits: dict[str, list[Weights]]
    device: str = field(compare=False)
    encoder: Pretrained | None = None
    shortcut: float = 0.0  # the cascade's margin; 0 for no cascade
    gate: Gate = field(default_factory=Gate)
    starter: Starter | None = None
    _loaded: dict[Any, Any] = field(default_factory=dict, init=False, compare=False)

    def model_columns(
        self, corpus: Corpus, rough: bool = False, known: KnownVectors | None = None
    ) -> Columns:
        """Return each base model's logits, averaged over its fits, and the encoders' features.

        With `rough`, the slow models read no pair, as if the gate had let none through.
        """
        pairs = model_pairs(corpus, self.lexicon)
        first_fits = {name: self._scorer(name, 0, 1)(pairs)[0] for name in self._quick_models}
        cascade = Cascade.of(first_fits.values(), self.shortcut, len(pairs))
        uncertain, columns = pairs.take(cascade.uncertain_mask), {}
        for name, first_fit in first_fits.items():
            fits = [first_fit[cascade.uncertain_mask], *self._scorer(name, 1)(uncertain)]
            columns[name] = cascade.fill(np.mean(fits, axis=0), settled=first_fit)
        if self.encoder:
            found = self._encoder().similarities(pairs.texts, uncertain.first, uncertain.second)
            columns |= {name: cascade.fill(values) for name, values in found.items()}

        gate = cascade
        if first_fits:
            gate = self.gate.applied(cascade, pairs)
        if rough:
            gate = gate.closed()
        for name in self._slow_models:
            logits = self._scorer(name)(pairs.take(gate.uncertain_mask)).mean(axis=0)
            columns[name] = gate.fill(logits, settled=gate.first_look)
            columns[f"{name}_change"] = columns[name] - gate.first_look
        if self.starter:
            columns |= self._starter().columns(
                pairs.texts, pairs.first, pairs.second, gate.uncertain_mask, known
            )
        return columns

    @property
    def has_rough_scores(self) -> bool:
        """Can it score much faster without its slow models, and still say something?"""
        return bool(self.starter or (self._slow_models and self._quick_models))

    def shares_encoder(self, retriever: Weights) -> bool:
        """Are this retriever's vectors the starter's own, so that it need not compute them?"""
        return bool(self.starter and self.starter.encoder is retriever)

    def load(self) -> None:
        """Build every network now, so that threads share them and no later call waits."""
        for name in self.fits:
            for fits in [(0, 1), (1, None)] if name in self._quick_models else [(0, None)]:
                self._scorer(name, *fits)
        if self.encoder:
            self._encoder()
        if self.starter:
            self._starter()

    def __getstate__(self) -> dict[str, object]:
        """Travel as arrays: networks are built again on the device at the other end."""
        return vars(self) | {"_loaded": {}}

    @property
    def _quick_models(self) -> list[str]:
        """The models whose first fits make the cascade's first look."""
        return [name for name in self.fits if not BASE_MODELS[name].is_pretrained]

    @property
    def _slow_models(self) -> list[str]:
        return [name for name in self.fits if BASE_MODELS[name].is_pretrained]

    def _encoder(self) -> Encoder:
        if self.encoder and "encoder" not in self._loaded:
            self._loaded["encoder"] = Encoder(self.encoder.weights, local_device(self.device))
        return self._loaded["encoder"]

    def _starter(self) -> LoadedStarter:
        if self.starter and "starter" not in self._loaded:
            self._loaded["starter"] = LoadedStarter(self.starter, local_device(self.device))
        return self._loaded["starter"]

    def _scorer(self, name: str, start: int = 0, stop: int | None = None) -> Scorer:
        """Return a scorer of a slice of this model's fits."""
        fits = self.fits[name][start:stop]
        if not fits:
            return lambda pairs: np.empty((0, len(pairs)), np.float32)
        if (name, start, stop) not in self._loaded:
            self._loaded[name, start, stop] = BASE_MODELS[name].module.load(
                self.settings[name], fits, self.lexicon.network_vectors, local_device(self.device)
            )
        return self._loaded[name, start, stop]


class Chunk(NamedTuple):
    question1: pa.Array
    question2: pa.Array

    def __reduce__(self) -> tuple[object, ...]:
        """A slice would take the whole of its array along to a worker, so copy it."""
        return Chunk, tuple(pa.concat_arrays([side]) for side in self)


def score_chunk(scorer: BaseScorer, chunk: Chunk, task: Task) -> Columns:
    """The job that workers run. It stands here so that its key leaves out the features' code."""
    return scorer.model_columns(Corpus.of(*chunk))


def model_pairs(corpus: Corpus, lexicon: Lexicon) -> Pairs:
    """Return the corpus as the base models take it."""
    return Pairs(
        texts=corpus.texts,
        tokens=corpus.tokens,
        offsets=corpus.offsets,
        word_rows=lexicon.rows(corpus),
        word_hashes=corpus.word_hashes,
        word_stems=corpus.stem_hashes,
        word_idf=lexicon.idf("words", corpus.word_hashes)[:, 0],
        first=corpus.first,
        second=corpus.second,
    )
