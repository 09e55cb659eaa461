"""The starter's two frozen sources: a sentence encoder's cosine, and an entailment model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from competition.cleaning.openings import without_shared_openings
from competition.cleaning.sentences import sentences
from competition.columns.descriptions import describe
from competition.columns.source import ColumnSource, SourceBatch
from competition.features.arrays import (
    Array,
    Columns,
    both_meanings,
    both_sides,
    features_of,
    keep_items,
    row_sums,
    shared_items,
)
from competition.features.corpus import Corpus
from competition.features.lexicon import Lexicon
from competition.models.pretrained.encoder import Encoder
from competition.models.pretrained.entailment import CLASSES, Entailment
from competition.models.pretrained.network import Pretrained

COSINE, LOGIT = "starter_cosine", "starter"
ENTAILMENT_INPUTS = both_meanings(
    {name: f"Log probability of {name}, in one order or the other" for name in CLASSES}
)
FEW_WORDS, USUAL_COSINE = 2, 0.8
SHAPE_INPUTS = {
    # "Deepest lake in southern Europe" only adds a word, and so has a very high cosine.
    "added_words_entailment": "entailment_min if one question only adds a word or two; else 0",
    "swapped_words": "Each question has a word or two that the other lacks",
    # The entailment model often takes two reports about one feature for the same report.
    "passages_cosine": f"The cosine minus {USUAL_COSINE} if both have several sentences; else 0",
    "passages_contradiction": "contradiction_max if both have several sentences; else 0",
}
INPUTS = [COSINE, *ENTAILMENT_INPUTS, *SHAPE_INPUTS]


@dataclass(frozen=True)
class _Frozen(ColumnSource):
    network: Pretrained
    cuts_openings: bool  # true only in models of format 3, which keep their scores

    def _pairs(self, batch: SourceBatch) -> tuple[pa.Array, Array, Array]:
        pairs = batch.corpus.texts, batch.corpus.first, batch.corpus.second
        return without_shared_openings(*pairs) if self.cuts_openings else pairs


@dataclass(frozen=True)
class Cosine(_Frozen):
    FEATURES = features_of("starter", {COSINE: "Cosine of the starter's sentence vectors"})

    def columns(self, batch: SourceBatch, rows: Array) -> Columns:
        texts, first, second = self._pairs(batch)
        known = batch.known
        encoder = self.network.running(Encoder, batch.device)
        vectors = np.empty((len(texts), encoder.pooling.width), np.float32)
        missing = np.unique([first, second])
        if known and known.network is self.network:
            places = pc.index_in(texts, known.texts).fill_null(-1).to_numpy()
            vectors[places >= 0] = known.vectors[places[places >= 0]]
            missing = missing[places[missing] < 0]
        # Rounded as an index stores them, so that `search` and `predict` agree.
        vectors[missing] = encoder.embed(texts.take(missing)).astype(np.float16)
        return {COSINE: np.einsum("ij,ij->i", vectors[first], vectors[second])}

    def load(self, lexicon: Lexicon | None, device: str) -> None:
        self.network.running(Encoder, device)


@dataclass(frozen=True)
class EntailmentOutputs(_Frozen):
    """It also gives the starter's logit, which a model that starts from it learns to correct."""

    coefficients: dict[str, Any]  # as in `serving/starter.json`
    FEATURES = features_of("starter", ENTAILMENT_INPUTS | SHAPE_INPUTS | {LOGIT: describe(LOGIT)})
    cutoff = "gate"
    needs = (COSINE,)

    def columns(self, batch: SourceBatch, rows: Array) -> Columns:
        """A pair that is not read gets the outputs that are usual at its cosine."""
        texts, first, second = self._pairs(batch)
        cosines = batch.found[COSINE]
        columns = {
            name: slope * cosines + np.float32(intercept)
            for name, (slope, intercept) in self.coefficients["usual"].items()
        }
        # Under this source's own cut-off, no output could make a pair a duplicate.
        read = np.flatnonzero(rows & (cosines >= self.coefficients["least_cosine"]))
        both_orders = np.append(first[read], second[read]), np.append(second[read], first[read])
        model = self.network.running(Entailment, batch.device)
        forwards, backwards = np.split(model.log_probabilities(texts, *both_orders), 2)
        for place, kind in enumerate(CLASSES):
            for name, values in both_sides(kind, forwards[:, place], backwards[:, place]).items():
                columns[name][read] = values
        columns |= _shape_inputs(batch.corpus, cosines, columns)
        inputs = columns | {COSINE: cosines}
        # A stored model has the weights, and so the inputs, of the starter that it began from.
        logits = sum(weight * inputs[name] for name, weight in self.coefficients["weights"].items())
        return columns | {LOGIT: logits + self.coefficients["intercept"]}

    def load(self, lexicon: Lexicon | None, device: str) -> None:
        self.network.running(Entailment, device)


def _shape_inputs(corpus: Corpus, cosines: Array, outputs: Columns) -> Columns:
    """Let the regression weigh the networks differently where a pair's shape misleads them."""
    sentence_counts = np.diff(sentences(corpus.texts)[1])
    shorter, longer = np.sort(sentence_counts[np.array([corpus.first, corpus.second])], axis=0)
    are_passages = shorter > 1
    # Words are compared by their stems, and stop words do not count.
    tokens, offsets = keep_items(corpus.tokens, corpus.offsets, corpus.is_content[corpus.tokens])
    sides = shared_items(corpus.stem_hashes[tokens], offsets, corpus.first, corpus.second)
    fewer, more = np.sort([row_sums(~is_shared, bounds) for _, bounds, is_shared in sides], axis=0)
    differs_little = (more > 0) & (more <= FEW_WORDS)
    # Words in a sentence of their own are a remark, and do not narrow the question.
    adds_words = differs_little & (fewer == 0) & (shorter == longer)
    return {
        "added_words_entailment": adds_words * outputs["entailment_min"],
        "swapped_words": (differs_little & (fewer > 0)).astype(np.float32),
        "passages_cosine": are_passages * (cosines - np.float32(USUAL_COSINE)),
        "passages_contradiction": are_passages * outputs["contradiction_max"],
    }
