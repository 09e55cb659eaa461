"""Features of a pair's two texts. Each is finite and ignores the order of the questions.

A family is a module with `MEANINGS` (feature name to one line) and `compute(FeatureContext)`.
"""

from competition.features.arrays import Columns, as_float32
from competition.features.corpus import Corpus
from competition.features.lexicon import Lexicon
from competition.features.text import form, fuzzy, overlap, tfidf, vectors
from competition.features.text.pairs import FeatureContext

FAMILIES = {"form": form, "overlap": overlap, "tfidf": tfidf, "fuzzy": fuzzy, "vectors": vectors}
NAMES = [name for family in FAMILIES.values() for name in family.MEANINGS]


def text_features(corpus: Corpus, lexicon: Lexicon) -> Columns:
    pairs = FeatureContext(corpus, lexicon)
    columns: Columns = {}
    for family in FAMILIES.values():
        columns |= family.compute(pairs)
    return as_float32({name: columns[name] for name in NAMES})
