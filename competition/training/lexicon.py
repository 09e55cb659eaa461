"""Chooses the word vectors and learns the lexicon."""

import numpy as np
import pyarrow as pa

from competition.features.bags import forget_views
from competition.features.corpus import Corpus
from competition.features.lexicon import Lexicon
from competition.features.word_vectors import WordVectors, coverage, train_vectors
from competition.models.interface import Columns, Weights
from competition.models.pretrained.token_vectors import token_vectors
from competition.reading.input_files import InputFile
from competition.reading.vector_files import read_vectors
from competition.runtime.compute import Compute
from competition.runtime.files import file_digest
from competition.runtime.log import warn
from competition.training.recipe import Recipe

TRAINED_DIMENSIONS = 64
MIN_COVERAGE = 0.5
COMMON_WORDS = 20_000


def choose_vectors(corpus: Corpus, source: InputFile | None) -> WordVectors | None:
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


def learn_lexicon(corpus: Corpus, recipe: Recipe, compute: Compute) -> tuple[Lexicon, str]:
    """Return the lexicon, and a phrase that says where its vectors came from."""
    source = recipe.vectors
    settings = recipe.settings
    arrays = compute.cached(
        "lexicon",
        _lexicon_arrays,
        corpus.texts,
        source and (file_digest(source.path), source.members),
        settings.own_vector_dimensions,
        recipe.word_encoder and (recipe.word_encoder.weights, settings.token_vector_dimensions),
        recipe.seed,
        corpus=corpus,
        source=source,
    )
    origin = str(source) if arrays.pop("pretrained")[0] else "trained on the questions"
    return Lexicon(arrays), origin


def _lexicon_arrays(
    texts: pa.Array,
    source_digest: object,
    own_dimensions: int,
    encoder: tuple[Weights, int] | None,
    seed: int,
    *,
    corpus: Corpus,
    source: InputFile | None,
) -> Columns:
    """`texts` and `source_digest` stand for the corpus and the vectors file in the cache key."""
    pretrained = choose_vectors(corpus, source)
    main = pretrained or train_vectors(corpus, TRAINED_DIMENSIONS, seed)
    others = [train_vectors(corpus, own_dimensions, seed)] if pretrained and own_dimensions else []
    if encoder and len(corpus.words):
        weights, dimensions = encoder
        words = pa.concat_arrays([corpus.words, main.words]).unique()
        common = np.argsort(-np.bincount(corpus.tokens), kind="stable")[:COMMON_WORDS]
        others.append(WordVectors(words, token_vectors(weights, words, common, dimensions)))
    arrays = Lexicon.learn(corpus, main, *others).arrays
    forget_views(corpus)  # the run keeps this corpus, but each job of features builds its own
    return arrays | {"pretrained": np.array([bool(pretrained)])}
