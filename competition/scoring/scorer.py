"""Turns any pairs into the text stack's inputs: text features and base models' logits."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from competition.features.arrays import Columns
from competition.features.corpus import Corpus
from competition.features.lexicon import Lexicon
from competition.features.text import text_features
from competition.models import registry
from competition.models.interface import Pairs, Scorer, StrictSettings, Weights
from competition.models.pretrained.encoder import Encoder
from competition.models.stacking.cascade import Cascade
from competition.runtime import threads  # noqa: F401  (makes forks safe)
from competition.runtime.code_digests import code_digest
from competition.runtime.devices import local_device
from competition.runtime.digests import digest
from competition.scoring.encoders import Pretrained

FEATURES, ENCODER = "features", "encoder"


@dataclass(frozen=True)
class InputScorer:
    lexicon: Lexicon
    settings: dict[str, StrictSettings]
    fits: dict[str, list[Weights]]
    device: str
    encoder: Pretrained | None = None
    shortcut: float = 0.0  # a first look this near to 0 or 1 settles a pair
    _loaded: dict[str, Any] = field(default_factory=dict, init=False)

    @property
    def parts(self) -> list[str]:
        return [FEATURES, *[ENCODER] * bool(self.encoder), *self.fits]

    @property
    def quick_models(self) -> list[str]:
        """Those whose first fit reads every pair. There are none without a shortcut."""
        return [
            name
            for name in self.fits
            if self.shortcut and not registry.BASE_MODELS[name].is_pretrained
        ]

    def score(self, corpus: Corpus, parts: Collection[str]) -> dict[str, Columns]:
        """Each part's named columns. A base model's logits are averaged over its fits."""
        pairs = model_pairs(corpus, self.lexicon)
        learned = [part for part in parts if part != FEATURES]
        if learned and self.quick_models:
            scored = self._score_with_shortcut(pairs, learned)
        else:
            scored = {part: self._columns(part, pairs) for part in learned}
        return (
            scored | {FEATURES: text_features(corpus, self.lexicon)}
            if FEATURES in parts
            else scored
        )

    def first_fits(self, pairs: Pairs) -> Columns:
        return {name: self._base_model(name, 0, 1)(pairs)[0] for name in self.quick_models}

    def _score_with_shortcut(self, pairs: Pairs, parts: list[str]) -> dict[str, Columns]:
        firsts = self.first_fits(pairs)
        look = Cascade.of(firsts.values(), self.shortcut)
        doubtful = pairs.take(look.uncertain_rows)

        def columns(part: str) -> Columns:
            if part in firsts:
                fits = [firsts[part][look.uncertain_rows], *self._base_model(part, 1)(doubtful)]
                return {part: look.filled(np.mean(fits, axis=0), firsts[part])}
            elsewhere = np.nan if part == ENCODER else look.logits
            made = self._columns(part, doubtful)
            return {name: look.filled(values, elsewhere) for name, values in made.items()}

        return {part: columns(part) for part in parts}

    def _columns(self, part: str, pairs: Pairs) -> Columns:
        if part == ENCODER:
            return self._encoder().similarities(pairs.texts, pairs.first, pairs.second)
        return {part: self._base_model(part)(pairs).mean(axis=0)}

    def part_keys(self) -> dict[str, str]:
        """For each part, a digest of all that its columns depend on besides the pairs."""
        # The table of models is left out, so that editing one model rescores no other.
        common = digest(code_digest(__name__, without=(registry.__name__,)), self.lexicon.arrays)
        keys = {
            name: digest(
                common, code_digest(f"competition.models.base.{name}"), self.settings[name], fits
            )
            for name, fits in self.fits.items()
        }
        if self.encoder:
            keys[ENCODER] = digest(code_digest(Encoder.__module__), self.encoder)
        look = self.shortcut, [keys[name] for name in self.quick_models]
        return {FEATURES: common} | {part: digest(key, look) for part, key in keys.items()}

    def __reduce__(self) -> tuple[object, ...]:
        """Travel as arrays: networks are built again on the device at the other end."""
        parts = self.settings, self.fits, self.device, self.encoder, self.shortcut
        return InputScorer, (Lexicon(self.lexicon.arrays), *parts)

    def load(self) -> None:
        """Build every network now, so that threads share them and no later call waits."""
        for name in self.fits:
            for fits in [(0, 1), (1, None)] if name in self.quick_models else [(0, None)]:
                self._base_model(name, *fits)
        if self.encoder:
            self._encoder()

    def _encoder(self) -> Encoder:
        assert self.encoder
        if ENCODER not in self._loaded:
            self._loaded[ENCODER] = Encoder(self.encoder.weights, local_device(self.device))
        return self._loaded[ENCODER]

    def _base_model(self, name: str, start: int = 0, stop: int | None = None) -> Scorer:
        """A scorer of some of the model's fits."""
        key, fits = f"{name}[{start}:{stop}]", self.fits[name][start:stop]
        if not fits:
            return lambda pairs: np.empty((0, len(pairs)), np.float32)
        if key not in self._loaded:
            vectors, device = self.lexicon.network_vectors, local_device(self.device)
            load = registry.BASE_MODELS[name].module.load
            self._loaded[key] = load(self.settings[name], fits, vectors, device)
        return self._loaded[key]


def joined(parts: Iterable[Columns]) -> Columns:
    return {name: values for part in parts for name, values in part.items()}


def model_pairs(corpus: Corpus, lexicon: Lexicon) -> Pairs:
    """The corpus as the base models take it."""
    return Pairs(
        texts=corpus.texts,
        tokens=corpus.tokens,
        offsets=corpus.offsets,
        word_rows=lexicon.rows(corpus),
        word_hashes=corpus.word_hashes,
        word_stems=corpus.stem_hashes,
        word_idf=lexicon.idf("words", corpus.word_hashes),
        first=corpus.first,
        second=corpus.second,
    )
