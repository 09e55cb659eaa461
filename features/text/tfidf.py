"""TF-IDF cosines and BM25."""

import numpy as np

from competition.features.arrays import Columns, both_meanings, both_sides, ratio
from competition.features.text.overlap import TERMS
from competition.features.text.pairs import FeatureContext

COSINE_VIEWS = ["words", "stems", "bigrams", "trigrams"]

MEANINGS = {
    **{f"tfidf_{view}": f"TF-IDF cosine over {TERMS[view]}" for view in COSINE_VIEWS},
    **both_meanings(
        {
            "bm25": "How well one question matches the other as a search query, by BM25",
            "bm25_share": "How well one question matches the other (BM25), for its own length",
        }
    ),
}


def compute(pairs: FeatureContext) -> Columns:
    columns = {}
    for view in COSINE_VIEWS:
        sums = pairs.comparisons[view]
        columns[f"tfidf_{view}"] = ratio(sums.tfidf_dot[0], np.sqrt(sums.tfidf_square).prod(axis=0))
    words = pairs.comparisons["words"]
    share = ratio(words.bm25, words.shared_idf + words.alone_idf)
    return columns | both_sides("bm25", *words.bm25) | both_sides("bm25_share", *share)
