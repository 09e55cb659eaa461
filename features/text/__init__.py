"""Features of a pair's two texts. Each is finite and ignores the order of the questions.

A family is a module with `MEANINGS` (feature name to one line) and `compute(TextPairs)`.
"""

from importlib import import_module

from features.arrays import Array, Columns, as_matrix
from features.corpus import Corpus
from features.lexicon import Lexicon
from features.text.pairs import TextPairs

FAMILY_NAMES = ["form", "overlap", "tfidf", "fuzzy", "vectors"]
FAMILIES = {name: import_module(f"features.text.{name}") for name in FAMILY_NAMES}
NAMES = [name for family in FAMILIES.values() for name in family.MEANINGS]


def text_features(corpus: Corpus, lexicon: Lexicon) -> Array:
    """Return one row for each pair and one column for each of `NAMES`."""
    pairs = TextPairs(corpus, lexicon)
    columns: Columns = {}
    for family in FAMILIES.values():
        columns |= family.compute(pairs)
    return as_matrix(columns, NAMES)
