"""Chooses the pairs that a slow pretrained model reads."""

import numpy as np
from pydantic import Field
from scipy import sparse
from scipy.special import logit

from competition.models.interface import Array, Pairs, StrictSettings
from competition.models.stacking.cascade import Cascade

TOKENS_AT_ONCE = 5_000_000


class Gate(StrictSettings):
    """A pair passes if the first look's probability lies between `low` and `high`.

    The quick models mostly match words, so they are too sure at both extremes of word overlap. A
    rewording shares few words, and a negation or a change of direction shares nearly all.
    """

    low: float = Field(0.0, ge=0, le=1)
    high: float = Field(1.0, ge=0, le=1)
    few_shared: float = Field(0.0, ge=0, le=1)  # under this overlap, any uncertain pair passes
    most_shared: float = Field(1.0, ge=0, le=1)  # over it, a likely duplicate always passes

    def applied(self, cascade: Cascade, pairs: Pairs) -> Cascade:
        if self == Gate():
            return cascade
        look, overlap = cascade.first_look, word_overlap(pairs)
        in_range = (look > logit(self.low)) & (look < logit(self.high))
        passes = cascade.uncertain_mask & (in_range | (overlap < self.few_shared))
        look_alike = (overlap > self.most_shared) & (look > 0) & (pairs.first != pairs.second)
        return Cascade(look, passes | look_alike)


def word_overlap(pairs: Pairs) -> Array:
    """Return the IDF-weighted Jaccard similarity of each pair's tokens."""
    shape = len(pairs.offsets) - 1, len(pairs.word_idf)
    present = np.ones(len(pairs.tokens), bool)
    bags = sparse.csr_array((present, pairs.tokens, pairs.offsets), shape, copy=True)
    bags.sum_duplicates()
    totals, shared = bags @ pairs.word_idf, np.empty(len(pairs))
    # Each pair holds a copy of its two bags, so take few at a time where the texts are long.
    tokens = np.diff(bags.indptr)[np.append(pairs.first, pairs.second)].sum()
    for rows in np.array_split(np.arange(len(pairs)), tokens // TOKENS_AT_ONCE + 1):
        shared[rows] = (bags[pairs.first[rows]] * bags[pairs.second[rows]]) @ pairs.word_idf
    either = totals[pairs.first] + totals[pairs.second] - shared
    return np.asarray(shared / either.clip(min=1e-9)).round(6)
