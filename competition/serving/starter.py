"""The starter: a model that needs no training, and from which a model of a small set starts."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from competition.cleaning.preparation import Preparation, english_words
from competition.columns.sources import Sources
from competition.columns.starter import COSINE, INPUTS, Cosine, EntailmentOutputs
from competition.errors import InputError
from competition.models.interface import ModelError
from competition.models.stacking.gate import Gate
from competition.models.stacking.linear import Linear
from competition.models.stacking.stack import Stack
from competition.serving.encoders import MULTILINGUAL, fetch_network
from competition.serving.model_files import ModelParts
from competition.serving.origin import Origin, bundled_pairs, seen_hashes
from competition.serving.search_profile import SearchProfile

COEFFICIENTS = Path(__file__).with_name("starter.json")


class NoStarterError(InputError):
    """Its networks cannot be had. Training goes on without them."""


def starter_parts(**replaced: Any) -> ModelParts:
    """Fetch the two networks. `replaced` overrides parts of `starter.json`."""
    coefficients = json.loads(COEFFICIENTS.read_bytes()) | replaced
    names = coefficients["encoder"], coefficients["entailment"]
    try:
        encoder = fetch_network(names[0], "sentences")
        entailment = fetch_network(names[1], "pairs")
    except ModelError as error:
        raise NoStarterError(
            f"The starter model needs {names[0]} and {names[1]} from Hugging Face, 370 MB in all, "
            f"but {error}. Run this once with a network, or copy ~/.cache/huggingface from a "
            "machine that has."
        ) from error
    for network in (encoder, entailment):
        network.weights["window"] = np.array([coefficients["window"]])
    sources = [
        Cosine("starter-encoder", encoder, cuts_openings=False),
        EntailmentOutputs("entailment", entailment, cuts_openings=False, coefficients=coefficients),
    ]
    weights, means = (
        np.array([coefficients[part][name] for name in INPUTS]) for part in ("weights", "means")
    )
    regression = Linear.of(weights, coefficients["intercept"], means)
    return ModelParts(
        Preparation(cleans=True, english_words=english_words(encoder.weights, entailment.weights)),
        Sources(sources, Gate(), lexicon=None),
        Stack(INPUTS, {"linear": regression}, {"linear": 1.0}),
        SearchProfile(encoder, coefficients["search"]),
        Origin("starter", from_starter=True, seen=seen_hashes(bundled_pairs())),
    )


def multilingual_parts() -> ModelParts:
    """Return a model of the multilingual encoder's cosine alone.

    It ranks well, but no labels have set its scale, so only a user's answers can say where to cut.
    """
    coefficients = json.loads(COEFFICIENTS.read_bytes())["multilingual"]
    try:
        encoder = fetch_network(MULTILINGUAL, "sentences")
    except ModelError as error:
        raise InputError(
            f"The starter reads only English. For other languages, {error}. Run this once with a "
            "network."
        ) from error
    encoder.weights["window"] = np.array([coefficients["window"]])
    slope, even = np.array([coefficients["slope"]]), np.array([coefficients["even_cosine"]])
    regression = Linear.of(slope, float(-slope @ even), even)
    return ModelParts(
        Preparation(cleans=True),
        Sources([Cosine("starter-encoder", encoder, cuts_openings=False)], Gate(), lexicon=None),
        Stack([COSINE], {"linear": regression}, {"linear": 1.0}),
        SearchProfile(encoder),
        Origin("multilingual", from_starter=False, seen=np.empty(0, np.uint64)),
    )
