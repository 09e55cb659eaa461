"""Chooses the word vectors and learns the lexicon."""

import numpy as np
import pyarrow as pa

from competition.features.corpus import Corpus
from competition.features.lexicon import Lexicon
from competition.features.word_vectors import WordVectors, coverage, train_vectors
from competition.models.pretrained.token_vectors import token_vectors
from competition.reading.sources import Source
from competition.reading.vector_files import read_vectors
from competition.runtime.cache import Cache, Entry
from competition.runtime.code_digests import code_digest
from competition.runtime.digests import digest, file_digest
from competition.runtime.terminal import warn
from competition.training.recipe import Recipe

TRAINED_DIMENSIONS = 64
MIN_COVERAGE = 0.5
COMMON_WORDS = 20_000


def choose_vectors(corpus: Corpus, source: Source | None) -> WordVectors | None:
    """Read the vectors, or return None if there are none that suit the questions."""
    if source is None:
        return None
    vectors = read_vectors(source, corpus.words.to_pylist())
    covered = coverage(corpus, vectors)
    if covered < MIN_COVERAGE:
        warn(
            f"{source} covers only {covered:.0%} of the questions' words, so vectors are trained "
            "instead."
        )
        return None
    return vectors


def learn_lexicon(corpus: Corpus, recipe: Recipe, cache: Cache) -> tuple[Lexicon, str]:
    """Return the lexicon, and where its vectors came from."""
    source, seed, encoder = recipe.vectors, recipe.seed, recipe.word_encoder
    own, borrowed = recipe.settings.own_vector_dimensions, recipe.settings.token_vector_dimensions

    def learn() -> Entry:
        vectors = choose_vectors(corpus, source)
        main = vectors or train_vectors(corpus, TRAINED_DIMENSIONS, seed)
        others = [train_vectors(corpus, own, seed)] if vectors and own else []
        if encoder and len(corpus.words):
            words = pa.concat_arrays([corpus.words, main.words]).unique()
            common = np.argsort(-np.bincount(corpus.tokens), kind="stable")[:COMMON_WORDS]
            others.append(
                WordVectors(words, token_vectors(encoder.weights, words, common, borrowed))
            )
        return Lexicon.learn(corpus, main, *others).arrays | {
            "pretrained": np.array([bool(vectors)])
        }

    content = [file_digest(source.path), source.members] if source else None
    code = code_digest(__name__, without=(Recipe.__module__,))
    key = digest(code, corpus.texts, content, own, seed, encoder and (encoder.weights, borrowed))
    arrays = cache.fetch(f"lexicon-{key}", learn)
    origin = str(source) if arrays.pop("pretrained")[0] else "trained on the questions"
    return Lexicon(arrays), origin
