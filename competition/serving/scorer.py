"""Turns any pairs into the text stack's inputs: text features and base models' logits."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from competition.features.arrays import Columns
from competition.features.corpus import Corpus
from competition.features.lexicon import Lexicon
from competition.features.text import text_features
from competition.models import registry
from competition.models.encoder import Encoder
from competition.models.interface import Pairs, Scorer, StrictSettings, Weights
from competition.runtime import threads  # noqa: F401  (makes forks safe)
from competition.runtime.devices import local_device
from competition.runtime.digests import code_digest, digest
from competition.serving.encoders import Pretrained

FEATURES, ENCODER = "features", "encoder"


@dataclass(frozen=True)
class InputScorer:
    lexicon: Lexicon
    settings: dict[str, StrictSettings]
    fits: dict[str, list[Weights]]
    device: str
    encoder: Pretrained | None = None
    _loaded: dict[str, Any] = field(default_factory=dict, init=False)

    @property
    def parts(self) -> list[str]:
        return [FEATURES, *[ENCODER] * bool(self.encoder), *self.fits]

    def score(self, corpus: Corpus, parts: Iterable[str]) -> dict[str, Columns]:
        """Each part's named columns. A base model's logits are averaged over its fits."""
        pairs = model_pairs(corpus, self.lexicon)

        def columns(part: str) -> Columns:
            if part == FEATURES:
                return text_features(corpus, self.lexicon)
            if part == ENCODER and self.encoder:
                return self._encoder(self.encoder).similarities(
                    pairs.texts, pairs.first, pairs.second
                )
            return {part: self.base_model(part)(pairs).mean(axis=0)}

        return {part: columns(part) for part in parts}

    def part_keys(self) -> dict[str, str]:
        """For each part, a digest of all that its columns depend on besides the pairs."""
        # The table of models is left out, so that editing one model rescores no other.
        common = digest(code_digest(__name__, without=(registry.__name__,)), self.lexicon.arrays)
        outside = (
            {ENCODER: digest(code_digest(Encoder.__module__), self.encoder)} if self.encoder else {}
        )
        return (
            {FEATURES: common}
            | outside
            | {
                name: digest(
                    common, code_digest(f"competition.models.{name}"), self.settings[name], fits
                )
                for name, fits in self.fits.items()
            }
        )

    def __reduce__(self) -> tuple[object, ...]:
        """Travel as arrays: networks are built again on the device at the other end."""
        return InputScorer, (
            Lexicon(self.lexicon.arrays),
            self.settings,
            self.fits,
            self.device,
            self.encoder,
        )

    def load(self) -> None:
        """Build every network now, so that threads share them and no later call waits."""
        for name in self.fits:
            self.base_model(name)
        if self.encoder:
            self._encoder(self.encoder)

    def _encoder(self, chosen: Pretrained) -> Encoder:
        if ENCODER not in self._loaded:
            self._loaded[ENCODER] = Encoder(chosen.weights, local_device(self.device))
        return self._loaded[ENCODER]

    def base_model(self, name: str) -> Scorer:
        if name not in self._loaded:
            vectors, device = self.lexicon.network_vectors, local_device(self.device)
            self._loaded[name] = registry.BASE_MODELS[name].load(
                self.settings[name], self.fits[name], vectors, device
            )
        return self._loaded[name]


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
