"""The yardstick for speed: eight features the usual notebook way, one pair at a time.

It needs the `dev` extra, as fuzzywuzzy without python-Levenshtein would be too easy to beat.
"""

import re
import time

import Levenshtein  # noqa: F401
import numpy as np
from fuzzywuzzy import fuzz
from sklearn.feature_extraction.text import TfidfVectorizer

from competition.features.word_vectors import WordVectors, unit_rows
from competition.reading.pairs import PairTable

PAIRS = 50_000


def pairs_a_second(pairs: PairTable, vectors: WordVectors) -> float:
    """Reading the pairs and the vectors is not counted."""
    left, right = pairs.question1[:PAIRS].to_pylist(), pairs.question2[:PAIRS].to_pylist()
    vector_of = dict(zip(vectors.words.to_pylist(), unit_rows(vectors.matrix), strict=True))

    def of_pair(*questions: str) -> list[float]:
        a, b = (re.findall(r"\w+", question.lower()) for question in questions)
        u, v = (np.array([vector_of[one] for one in side if one in vector_of]) for side in (a, b))
        ratios = fuzz.QRatio, fuzz.partial_ratio, fuzz.token_sort_ratio, fuzz.token_set_ratio
        return [
            len({*a} & {*b}) / (len({*a, *b}) or 1),
            np.mean(u @ v.T) if len(u) and len(v) else 0,
            *(ratio(*questions) for ratio in ratios),
        ]

    started = time.perf_counter()
    columns = [np.array([*map(of_pair, left, right)])]
    for options in ({}, {"analyzer": "char", "ngram_range": (3, 3)}):
        weights = TfidfVectorizer(**options).fit_transform(left + right)
        columns.append(np.asarray(weights[: len(left)].multiply(weights[len(left) :]).sum(axis=1)))
    return len(np.hstack(columns)) / (time.perf_counter() - started)
