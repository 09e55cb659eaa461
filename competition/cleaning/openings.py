"""Cuts off a long opening that two texts share, as the starter inside a format-3 model does."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from rapidfuzz.distance import Prefix

from competition.features.arrays import Array, hash_strings
from competition.features.tokens import flags

OPENING_BYTES = 160  # no tokenizer fills an encoder's window with much less
CONTEXT_CHARACTERS = 40  # of the opening stay, so that the rest can be understood
KEPT_CHARACTERS = 2000  # more than an encoder reads


def without_shared_openings(
    texts: pa.Array, first: Array, second: Array
) -> tuple[pa.Array, Array, Array]:
    """Return the same pairs of rows. Those with a shared opening point to new, shortened rows."""
    is_long = flags(pc.greater(pc.binary_length(texts), OPENING_BYTES))
    openings = hash_strings(
        pc.binary_slice(texts.cast(pa.large_binary()), 0, OPENING_BYTES).view(pa.large_string())
    )
    pairs = np.flatnonzero(
        is_long[first] & (openings[first] == openings[second]) & (first != second)
    )
    shortened = [
        text
        for pair in pairs
        for text in _rests(texts[first[pair]].as_py(), texts[second[pair]].as_py())
    ]
    first, second = first.astype(np.int64), second.astype(np.int64)
    first[pairs], second[pairs] = len(texts) + np.arange(len(shortened)).reshape(-1, 2).T
    return pa.concat_arrays([texts, pa.array(shortened, texts.type)]), first, second


def _rests(one: str, other: str) -> tuple[str, str]:
    """Start at the sentence where they part, or a few words before if that began long ago."""
    shared = Prefix.similarity(one, other)
    start = max(shared - CONTEXT_CHARACTERS, 0)
    context = one[start:shared]
    both_go_on = shared < min(len(one), len(other))
    boundary = (both_go_on and re.match(r".*[.!?:\n]\s", context, re.S)) or re.search(
        r"\s", context
    )
    start += boundary.end() if boundary else 0
    return one[start : start + KEPT_CHARACTERS], other[start : start + KEPT_CHARACTERS]
