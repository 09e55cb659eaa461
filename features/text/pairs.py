"""What every text feature family starts from."""

from functools import cached_property

import numpy as np

from competition.features.arrays import Array, Columns, both_sides
from competition.features.bags import VIEWS, Comparison, compare
from competition.features.corpus import Corpus
from competition.features.lexicon import Lexicon


class FeatureContext:
    """A corpus's pairs and the training lexicon, with the work that families share."""

    def __init__(self, corpus: Corpus, lexicon: Lexicon) -> None:
        self.corpus = corpus
        self.lexicon = lexicon
        self.first, self.second = corpus.first, corpus.second

    @cached_property
    def uncounted(self) -> Array:
        """Whether the lexicon's frequencies lack each side's question, [side, pair]."""
        return self.lexicon.is_new(self.corpus)[np.stack([self.first, self.second])]

    @cached_property
    def comparisons(self) -> dict[str, Comparison]:
        comparisons = {}
        for name, view in VIEWS.items():
            bag = view(self.corpus)
            idf = self.lexicon.idf(name, bag.hashes)
            mean_length = self.lexicon.mean_length(name)
            comparisons[name] = compare(
                bag, idf, mean_length, np.stack([self.first, self.second]), self.uncounted
            )
        return comparisons

    def sides(self, name: str, per_question: Array) -> Columns:
        return both_sides(name, per_question[self.first], per_question[self.second])
