"""Overlap: the terms that the questions share, and those that each has alone."""

from competition.features.arrays import Columns, both_meanings, both_sides, ratio
from competition.features.text.pairs import FeatureContext

TERMS = {
    "words": "words",
    "content": "content words",
    "stems": "stems of content words",
    "bigrams": "word bigrams",
    "numbers": "numbers",
    "capitals": "capitalised words",
    "trigrams": "character trigrams",
}


def _meanings(view: str, terms: str) -> dict[str, str]:
    return {
        f"{view}_shared": f"Distinct {terms} in both questions",
        f"{view}_jaccard": f"Jaccard similarity of the {terms}",
        f"{view}_idf_shared": f"Summed IDF of the shared {terms}",
        f"{view}_idf_jaccard": f"IDF-weighted Jaccard similarity of the {terms}",
        **both_meanings(
            {
                f"{view}_alone": f"Distinct {terms} in one question only",
                f"{view}_idf_alone": f"Summed IDF of the {terms} in one question only",
            }
        ),
    }


MEANINGS = {
    **{name: line for view in TERMS.items() for name, line in _meanings(*view).items()},
    "rarest_shared_word": "IDF of the rarest word in both questions",
    **both_meanings(
        {
            "rarest_word_alone": "IDF of the rarest word in one question only",
            "rarest_stem_alone": "IDF of the rarest stem in one question only",
        }
    ),
}


def compute(pairs: FeatureContext) -> Columns:
    columns = {}
    for view in TERMS:
        sums = pairs.comparisons[view]
        for prefix, shared, alone in (
            (view, sums.shared[0], sums.alone),
            (f"{view}_idf", sums.shared_idf[0], sums.alone_idf),
        ):
            columns[f"{prefix}_shared"] = shared
            columns[f"{prefix}_jaccard"] = ratio(shared, shared + alone.sum(axis=0))
            columns |= both_sides(f"{prefix}_alone", *alone)
    return columns | {
        "rarest_shared_word": pairs.comparisons["words"].rarest_shared[0],
        **both_sides("rarest_word_alone", *pairs.comparisons["words"].rarest_alone),
        **both_sides("rarest_stem_alone", *pairs.comparisons["stems"].rarest_alone),
    }
