"""Chooses the word vectors and learns the lexicon."""

import numpy as np

from competition.features.corpus import Corpus
from competition.features.lexicon import Lexicon
from competition.features.word_vectors import WordVectors, coverage, train_vectors
from competition.reading.sources import Source
from competition.reading.vector_files import read_vectors
from competition.runtime.cache import Cache, Entry
from competition.runtime.digests import code_digest, digest, file_digest
from competition.runtime.terminal import warn

TRAINED_DIMENSIONS = 64
MIN_COVERAGE = 0.5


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


def learn_lexicon(
    corpus: Corpus, source: Source | None, own_dimensions: int, seed: int, cache: Cache
) -> tuple[Lexicon, str]:
    """Return the lexicon, and where its vectors came from."""

    def learn() -> Entry:
        vectors = choose_vectors(corpus, source)
        own = train_vectors(corpus, own_dimensions, seed) if vectors and own_dimensions else None
        lexicon = Lexicon.learn(
            corpus, vectors or train_vectors(corpus, TRAINED_DIMENSIONS, seed), own
        )
        return lexicon.arrays | {"pretrained": np.array([vectors is not None])}

    content = [file_digest(source.path), source.members] if source else None
    code = code_digest(__name__)
    key = digest(code, corpus.texts, content, own_dimensions, seed)
    arrays = cache.fetch(f"lexicon-{key}", learn)
    origin = str(source) if arrays.pop("pretrained")[0] else "trained on the questions"
    return Lexicon(arrays), origin
