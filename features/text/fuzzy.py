"""Fuzzy ratios between the questions' lower-case words, joined by spaces."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from rapidfuzz import distance, fuzz, process

from competition.features import bags
from competition.features.arrays import Array, Columns
from competition.features.compiled import threads_for
from competition.features.text.pairs import FeatureContext

MAX_CHARACTERS = 512  # the partial ratio is cubic in length

RATIOS = {
    "ratio": (fuzz.ratio, "Edit similarity"),
    "partial_ratio": (fuzz.partial_ratio, "Edit similarity of the best-matching window"),
    "token_sort_ratio": (fuzz.token_sort_ratio, "Edit similarity with the words sorted"),
    "token_set_ratio": (fuzz.token_set_ratio, "Edit similarity of shared words and the rest"),
}
COMMON = {
    "common_prefix": (distance.Prefix.similarity, "Characters in the common start"),
    "common_suffix": (distance.Postfix.similarity, "Characters in the common end"),
    "common_subsequence": (distance.LCSseq.similarity, "Longest common subsequence, in characters"),
}
SCORERS: dict[str, dict[str, Any]] = {
    "words": RATIOS | COMMON,
    "content": {
        f"content_{name}": (scorer, f"{meaning}, without stop words")
        for name, (scorer, meaning) in RATIOS.items()
    },
}
MEANINGS = {name: line for scorers in SCORERS.values() for name, (_, line) in scorers.items()}


def compute(pairs: FeatureContext) -> Columns:
    columns = {}
    workers = threads_for(len(pairs.first))
    for view, scorers in SCORERS.items():
        texts = _joined(pairs.corpus.words, bags.VIEWS[view](pairs.corpus))
        first, second = texts[pairs.first].tolist(), texts[pairs.second].tolist()
        for name, (scorer, _) in scorers.items():
            columns[name] = process.cpdist(
                first, second, scorer=scorer, dtype=np.float32, workers=workers
            )
    return columns


def _joined(words: pa.Array, bag: bags.Bag) -> Array:
    lists = pa.LargeListArray.from_arrays(bag.offsets, words.take(bag.terms))
    texts = pc.binary_join(lists, pa.scalar(" ", pa.large_string()))
    texts = pc.utf8_slice_codeunits(texts, 0, MAX_CHARACTERS)
    return np.asarray(texts.to_numpy(zero_copy_only=False))
