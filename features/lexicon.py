"""What the training questions teach about words: their ranks, rarity and vectors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from competition.features.arrays import Array, hash_strings, is_among, look_up
from competition.features.bags import VIEWS, smoothed_idf
from competition.features.corpus import Corpus
from competition.features.word_vectors import EXTRA_WORDS, WordVectors, unit_rows


@dataclass(frozen=True)
class Lexicon:
    """Named arrays, so that a cache or a saved model can hold it as it is.

    `words`: word hashes, the training words by falling frequency and then common others.
    `vectors`: their unit vectors, or zeros. `own_vectors`: further kinds, for networks alone.
    `questions`: how many there were, and `question_hashes`: which.
    For each view, `VIEW.terms` (sorted hashes),
    `VIEW.counts` (questions holding each) and `VIEW.length` (mean terms a question).
    """

    arrays: dict[str, Array]

    @classmethod
    def learn(cls, corpus: Corpus, vectors: WordVectors, *others: WordVectors) -> "Lexicon":
        frequency = np.bincount(corpus.tokens, minlength=len(corpus.words))
        trained = corpus.word_hashes[np.lexsort((corpus.word_hashes, -frequency))]
        words = pd.unique(np.concatenate([trained, hash_strings(vectors.words)]))
        words = words[: len(trained) + EXTRA_WORDS]
        arrays = {
            "words": words,
            "vectors": _vectors_of(words, vectors),
            "own_vectors": np.hstack(
                [
                    np.zeros((len(words), 0), np.float32),
                    *(_vectors_of(words, one) for one in others),
                ]
            ),
            "questions": np.array([len(corpus.texts)]),
            "question_hashes": np.sort(hash_strings(corpus.texts)),
        }
        for name, view in VIEWS.items():
            bag = view(corpus)
            counts = bag.document_counts()
            present = np.flatnonzero(counts)
            present = present[np.argsort(bag.hashes[present])]
            arrays[f"{name}.terms"] = bag.hashes[present]
            arrays[f"{name}.counts"] = counts[present]
            arrays[f"{name}.length"] = np.array([max(len(bag.terms), 1) / len(corpus.texts)])
        return cls(arrays)

    def __reduce__(self) -> tuple[object, ...]:
        """Travel to a worker without the tables derived from `arrays`."""
        return Lexicon, (self.arrays,)

    @cached_property
    def _sorted_words(self) -> tuple[Array, Array]:
        order = np.argsort(self.arrays["words"])
        return self.arrays["words"][order], order

    @cached_property
    def network_vectors(self) -> Array:
        """Every kind of vector side by side. They are large, so `arrays` then holds views."""
        main = self.arrays["vectors"]
        every = np.hstack([main, self.arrays["own_vectors"]])
        self.arrays["vectors"], self.arrays["own_vectors"] = np.hsplit(every, [main.shape[1]])
        return every

    def rows(self, corpus: Corpus) -> Array:
        """Each corpus word's row in the lexicon, or -1."""
        return look_up(*self._sorted_words, corpus.word_hashes, -1)

    def vectors(self, corpus: Corpus) -> Array:
        """Each corpus word's unit vector, or zeros."""
        rows = self.rows(corpus)
        return np.where(rows[:, None] >= 0, self.arrays["vectors"][rows], 0)

    def idf(self, view: str, hashes: Array) -> Array:
        """Return smoothed IDF if 0, 1 or 2 more questions held each term.

        A training pair counts towards its own terms' frequencies. A new pair must count too, or
        its words would look rarer than any that the stack has learned from.
        """
        counts = look_up(self.arrays[f"{view}.terms"], self.arrays[f"{view}.counts"], hashes, 0)
        counts = (counts[:, None] + np.arange(3, dtype=counts.dtype)).clip(min=1)
        return smoothed_idf(counts, self.arrays["questions"])

    def is_new(self, corpus: Corpus) -> Array:
        """Return 1 for each question that the frequencies do not count yet, and 0 for the rest."""
        known = self.arrays.get("question_hashes")
        if known is None:  # models of formats 1 and 2 were trained without this
            return np.zeros(len(corpus.texts), np.int8)
        return (~is_among(known, hash_strings(corpus.texts))).astype(np.int8)

    def mean_length(self, view: str) -> float:
        return float(self.arrays[f"{view}.length"][0])


def _vectors_of(words: Array, vectors: WordVectors) -> Array:
    known, first_rows = np.unique(hash_strings(vectors.words), return_index=True)
    rows = look_up(known, first_rows, words, -1)
    matrix = np.zeros((len(words), vectors.matrix.shape[1]), np.float32)
    matrix[rows >= 0] = unit_rows(vectors.matrix[rows[rows >= 0]])
    return matrix
