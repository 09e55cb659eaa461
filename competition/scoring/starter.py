"""The starter: a logistic regression on a sentence encoder's cosine and an entailment model's
outputs. It needs no training, and a model of a small set starts from it.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from competition.features.arrays import Array, Columns, both_meanings, both_sides
from competition.features.language import word_hashes
from competition.features.openings import without_shared_openings
from competition.models.interface import Weights
from competition.models.pretrained.backbone import whole_words
from competition.models.pretrained.encoder import Encoder, fetch_weights
from competition.models.pretrained.entailment import CLASSES, Entailment, fetch_entailment

COEFFICIENTS = Path(__file__).with_name("starter.json")
BUNDLED_PAIRS = Path(__file__).parent.with_name("sample") / "train.csv"
ENTAILMENT_INPUTS = both_meanings(
    {name: f"Log probability of {name}, in one order or the other" for name in CLASSES}
)
INPUTS = {"starter_cosine": "Cosine of the starter's sentence vectors", **ENTAILMENT_INPUTS}
MEANINGS = INPUTS | {"starter": "Logit of the starter model"}
COMMON_TOKENS = 40_000  # further down a vocabulary, words of other languages begin


class KnownVectors(NamedTuple):
    """Texts that the starter's encoder has read already, with their vectors."""

    texts: pa.Array
    vectors: Array


@dataclass(frozen=True)
class Starter:
    """`coefficients` is the content of `starter.json`. See `starter_fit.py` for its parts."""

    coefficients: dict[str, Any]
    encoder: Weights
    entailment: Weights

    @classmethod
    def fetch(cls) -> "Starter":
        """Raises `ModelError` if its two pretrained models cannot be had."""
        coefficients = json.loads(COEFFICIENTS.read_bytes())
        window = {"window": np.array([coefficients["window"]])}
        return cls(
            coefficients,
            fetch_weights(coefficients["encoder"]) | window,
            fetch_entailment(coefficients["entailment"]) | window,
        )

    def english_words(self) -> Array:
        networks = self.encoder, self.entailment
        return word_hashes([word for one in networks for word in whole_words(one, COMMON_TOKENS)])


class LoadedStarter:
    def __init__(self, starter: Starter, device: str) -> None:
        self.coefficients = starter.coefficients
        self.encoder = Encoder(starter.encoder, device)
        self.entailment = Entailment(starter.entailment, device)

    def columns(
        self,
        texts: pa.Array,
        first: Array,
        second: Array,
        wanted: Array | bool = True,
        known: KnownVectors | None = None,
    ) -> Columns:
        """Return the columns in `MEANINGS` for these rows of `texts`.

        The entailment model is slow. It reads only the `wanted` pairs, and of those only the ones
        whose cosine leaves it something to change. The rest get what is usual at their cosine.
        """
        if self.coefficients.get("cuts_openings"):
            texts, first, second = without_shared_openings(texts, first, second)
        cosines = self.cosines(texts, first, second, known)
        columns = {"starter_cosine": cosines}
        for name, (slope, intercept) in self.coefficients["usual"].items():
            columns[name] = slope * cosines + np.float32(intercept)

        read = np.flatnonzero(wanted & (cosines >= self.coefficients["least_cosine"]))
        for name, values in self.entailment_columns(texts, first[read], second[read]).items():
            columns[name][read] = values
        weights = self.coefficients["weights"]
        logits = sum(weights[name] * columns[name] for name in INPUTS)
        return columns | {"starter": logits + self.coefficients["intercept"]}

    def entailment_columns(self, texts: pa.Array, first: Array, second: Array) -> Columns:
        both_orders = np.append(first, second), np.append(second, first)
        forwards, backwards = np.split(self.entailment.log_probabilities(texts, *both_orders), 2)
        columns: Columns = {}
        for place, name in enumerate(CLASSES):
            columns |= both_sides(name, forwards[:, place], backwards[:, place])
        return columns

    def cosines(
        self, texts: pa.Array, first: Array, second: Array, known: KnownVectors | None = None
    ) -> Array:
        vectors = np.empty((len(texts), self.encoder.pooling.width), np.float32)
        missing = np.unique([first, second])
        if known is not None:
            places = pc.index_in(texts, known.texts).fill_null(-1).to_numpy()
            vectors[places >= 0] = known.vectors[places[places >= 0]]
            missing = missing[places[missing] < 0]
        # Rounded as an index stores them, so that `search` and `predict` agree.
        vectors[missing] = self.encoder.embed(texts.take(missing)).astype(np.float16)
        return np.einsum("ij,ij->i", vectors[first], vectors[second])
