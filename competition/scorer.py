"""Turns any pairs into the text stack's inputs: text features and base models' logits."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from competition.workers import local_device
from features.arrays import Array
from features.corpus import Corpus
from features.lexicon import Lexicon
from features.text import text_features
from models.interface import Pairs, Scorer, StrictSettings, Weights
from models.registry import BASE_MODELS

FEATURES = "features"


@dataclass(frozen=True)
class InputScorer:
    lexicon: Lexicon
    settings: dict[str, StrictSettings]
    fits: dict[str, list[Weights]]
    device: str
    _loaded: dict[str, Scorer] = field(default_factory=dict)

    @property
    def parts(self) -> list[str]:
        return [FEATURES, *self.fits]

    def score(self, corpus: Corpus, parts: Iterable[str]) -> dict[str, Array]:
        """Return the features' matrix and each base model's logits, averaged over its fits."""
        pairs = model_pairs(corpus, self.lexicon)
        return {
            part: text_features(corpus, self.lexicon)
            if part == FEATURES
            else self.base_model(part)(pairs).mean(axis=0)
            for part in parts
        }

    def base_model(self, name: str) -> Scorer:
        if name not in self._loaded:
            vectors, device = self.lexicon.network_vectors, local_device(self.device)
            self._loaded[name] = BASE_MODELS[name].load(
                self.settings[name], self.fits[name], vectors, device
            )
        return self._loaded[name]


def side_by_side(*parts: Array) -> Array:
    """Join matrices and single columns into a booster's input."""
    return np.ascontiguousarray(np.column_stack(parts), np.float32)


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
