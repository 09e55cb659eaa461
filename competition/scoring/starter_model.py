"""The starter in the shape of any other model, to be saved, searched and explained alike."""

import json

import numpy as np
import pyarrow as pa

from competition.errors import InputError
from competition.features.corpus import Corpus
from competition.features.lexicon import Lexicon
from competition.features.word_vectors import WordVectors
from competition.models.interface import ModelError
from competition.models.stacking.linear import Linear
from competition.models.stacking.stack import Stack
from competition.reading.layout import Reading
from competition.reading.pairs import read_pairs
from competition.reading.sources import Source
from competition.scoring.encoders import Pretrained
from competition.scoring.model_files import ModelParts
from competition.scoring.preparation import Preparation
from competition.scoring.scorer import BaseScorer
from competition.scoring.search_profile import SearchProfile
from competition.scoring.seen import seen_hashes
from competition.scoring.starter import BUNDLED_PAIRS, COEFFICIENTS, INPUTS, Starter


def starter_parts(device: str) -> ModelParts:
    try:
        starter = Starter.fetch()
    except ModelError as error:
        names = json.loads(COEFFICIENTS.read_bytes())
        raise InputError(
            f"The starter model needs {names['encoder']} and {names['entailment']} from Hugging "
            f"Face, 370 MB in all, but {error}. Run this once with a network, or copy "
            "~/.cache/huggingface from a machine that has."
        ) from error
    coefficients, blank = starter.coefficients, pa.array([""], pa.large_string())
    no_words = Lexicon.learn(Corpus.of(blank, blank), WordVectors(blank, np.zeros((1, 1))))
    weights, means = (
        [coefficients[part][name] for name in INPUTS] for part in ("weights", "means")
    )
    regression = Linear.of(np.array(weights), coefficients["intercept"], np.array(means))
    return (
        BaseScorer(no_words, {}, {}, device, starter=starter),
        Stack(list(INPUTS), {"linear": regression}, {"linear": 1.0}),
        {},
        SearchProfile(Pretrained(coefficients["encoder"], starter.encoder), coefficients["search"]),
        seen_hashes(read_pairs(Source(BUNDLED_PAIRS), Reading())),
        Preparation(cleans=True, english_words=starter.english_words()),
    )
