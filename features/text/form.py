"""Lengths and form: how long the questions are, and what kind of question each is."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from competition.features import bags
from competition.features.arrays import Array, Columns, both_meanings, keep_items, ratio, row_sums
from competition.features.text.pairs import FeatureContext

QUESTION_WORDS = ["what", "which", "how", "why", "who", "when", "where"]
NEGATIONS = ["not", "n't", "no", "never", "without", "cannot", "nor", "neither"]

MEANINGS = {
    **both_meanings(
        {
            "characters": "Length in characters",
            "words": "Length in words",
            "question_marks": "Question marks",
            "punctuation": "Punctuation marks and symbols",
            "capitalised": "Words that start with a capital",
            "negations": "Negations such as 'not' and 'never'",
            "question_word": "First question word: 0 none, then " + ", ".join(QUESTION_WORDS),
        }
    ),
    "characters_ratio": "Shorter length over longer, in characters",
    "words_ratio": "Shorter length over longer, in words",
    "words_difference": "Difference of the lengths in words",
    "same_first_word": "Both start with the same word",
    "same_last_word": "Both end with the same word",
    "same_question_word": "Both use the same question word, or none",
}


def compute(pairs: FeatureContext) -> Columns:
    corpus = pairs.corpus
    words = bags.words(pairs.corpus)

    def count(of_words: Array) -> Array:
        return row_sums(of_words[corpus.tokens], corpus.offsets)

    asks = pc.index_in(corpus.words, pa.array(QUESTION_WORDS, pa.large_string()))
    kinds = (asks.fill_null(-1).to_numpy() + 1)[words.terms]
    question_word, _ = _ends(*keep_items(kinds, words.offsets, kinds > 0), empty=0)
    first_word, last_word = _ends(words.terms, words.offsets, empty=-1)
    columns = {
        **pairs.sides("characters", pc.utf8_length(corpus.texts).to_numpy()),
        **pairs.sides("words", np.diff(words.offsets)),
        **pairs.sides("question_marks", count(corpus.is_among(["?"]))),
        **pairs.sides("punctuation", count(~corpus.is_word)),
        **pairs.sides("capitalised", row_sums(corpus.capitalised, corpus.offsets)),
        **pairs.sides("negations", count(corpus.is_among(NEGATIONS))),
        **pairs.sides("question_word", question_word),
    }
    return columns | {
        "characters_ratio": ratio(columns["characters_min"], columns["characters_max"]),
        "words_ratio": ratio(columns["words_min"], columns["words_max"]),
        "words_difference": columns["words_max"] - columns["words_min"],
        "same_first_word": first_word[pairs.first] == first_word[pairs.second],
        "same_last_word": last_word[pairs.first] == last_word[pairs.second],
        "same_question_word": question_word[pairs.first] == question_word[pairs.second],
    }


def _ends(flat: Array, offsets: Array, empty: int) -> tuple[Array, Array]:
    """The first and last item of each ragged row."""
    padded = np.append(flat, empty)
    filled = np.diff(offsets) > 0
    return padded[np.where(filled, offsets[:-1], -1)], padded[np.where(filled, offsets[1:] - 1, -1)]
