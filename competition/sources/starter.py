"""The starter's two frozen sources: a sentence encoder's cosine, and an entailment model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from competition.features.arrays import Array, Columns, both_meanings, both_sides, features_of
from competition.features.lexicon import Lexicon
from competition.features.openings import without_shared_openings
from competition.models.pretrained.encoder import Encoder
from competition.models.pretrained.entailment import CLASSES, Entailment
from competition.models.pretrained.network import Pretrained
from competition.sources.source import Batch, ColumnSource, Plan

COSINE, LOGIT = "starter_cosine", "starter"
ENTAILMENT_INPUTS = both_meanings(
    {name: f"Log probability of {name}, in one order or the other" for name in CLASSES}
)
INPUTS = [COSINE, *ENTAILMENT_INPUTS]


@dataclass(frozen=True)
class _Frozen(ColumnSource):
    network: Pretrained
    cuts_openings: bool  # true only in models of format 3, which keep their scores

    @classmethod
    def planned(cls, plan: Plan) -> Sequence[ColumnSource]:
        return [source for source in plan.inherited if isinstance(source, cls)]

    def _pairs(self, batch: Batch) -> tuple[pa.Array, Array, Array]:
        pairs = batch.corpus.texts, batch.corpus.first, batch.corpus.second
        return without_shared_openings(*pairs) if self.cuts_openings else pairs


@dataclass(frozen=True)
class Cosine(_Frozen):
    FEATURES = features_of("starter", {COSINE: "Cosine of the starter's sentence vectors"})

    def columns(self, batch: Batch, rows: Array) -> Columns:
        (texts, first, second), known = self._pairs(batch), batch.known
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

    coefficients: dict[str, Any]  # as in `scoring/starter.json`
    FEATURES = features_of("starter", ENTAILMENT_INPUTS | {LOGIT: "Logit of the starter model"})
    cutoff = "gate"
    needs = (COSINE,)

    def columns(self, batch: Batch, rows: Array) -> Columns:
        """A pair that is not read gets the outputs that are usual at its cosine."""
        (texts, first, second), cosines = self._pairs(batch), batch.found[COSINE]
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
        inputs, weights = columns | {COSINE: cosines}, self.coefficients["weights"]
        logits = sum(weights[name] * inputs[name] for name in INPUTS)
        return columns | {LOGIT: logits + self.coefficients["intercept"]}

    def load(self, lexicon: Lexicon | None, device: str) -> None:
        self.network.running(Entailment, device)
