"""Word vectors: choosing which to keep, and training them on the questions."""

import zlib
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from competition.features.arrays import Array
from competition.features.corpus import Corpus

EXTRA_WORDS = 100_000


class WordVectors(NamedTuple):
    """Words, commonest first, with one row of `matrix` each."""

    words: pa.Array
    matrix: Array


def train_vectors(corpus: Corpus, dimensions: int, seed: int) -> WordVectors:
    """Train skip-gram vectors on the corpus. One thread, because more are not repeatable."""
    from gensim.models import Word2Vec  # takes a second to import

    words = corpus.words.to_numpy(zero_copy_only=False)
    sentences = [list(part) for part in np.split(words[corpus.tokens], corpus.offsets[1:-1])]
    if not len(words):
        return WordVectors(corpus.words, np.zeros((0, dimensions), np.float32))
    model = Word2Vec(
        sentences,
        vector_size=dimensions,
        sg=1,
        sample=1e-4 if len(corpus.tokens) > 1_000_000 else 1e-3,
        min_count=3 if len(corpus.tokens) > 100_000 else 1,
        epochs=int(np.clip(20_000_000 // len(corpus.tokens), 3, 20)),
        alpha=0.05,
        workers=1,
        seed=seed,
        hashfxn=lambda word: zlib.crc32(word.encode()),
    )
    # Skip-gram vectors share a large common direction that would swamp their cosines.
    matrix = model.wv.vectors - model.wv.vectors.mean(axis=0)
    return WordVectors(pa.array(model.wv.index_to_key, pa.large_string()), matrix)


def coverage(corpus: Corpus, vectors: WordVectors) -> float:
    """The fraction of the corpus's running words that have a vector."""
    counts = np.bincount(corpus.tokens, minlength=len(corpus.words)) * corpus.is_word
    return float(counts[corpus.is_among(vectors.words)].sum() / max(counts.sum(), 1))


def unit_rows(matrix: Array) -> Array:
    lengths = np.linalg.norm(matrix, axis=1, keepdims=True)
    return np.asarray(matrix / np.where(lengths == 0, 1, lengths), np.float32)
