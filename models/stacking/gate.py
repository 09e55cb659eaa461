"""The gate: which pairs each source reads. Most pairs are plain, and need no slow source."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from pydantic import Field
from scipy import sparse
from scipy.special import logit

from competition.models.interface import Array, StrictSettings, TokenisedPairs

Cutoff = Literal["none", "shortcut", "gate"]  # the setting that limits a source's pairs
TOKENS_AT_ONCE = 5_000_000


class GateSettings(StrictSettings):
    """The slowest sources read a pair whose first look lies between `low` and `high`.

    Word overlap refines that. Word models are overconfident about a negation or a change of
    direction, which shares nearly all words. With few pairs to learn from, they also miss
    rewordings, which share few. With many, a slow source adds little to such pairs.
    """

    low: float = Field(0.0, ge=0, le=1)
    high: float = Field(1.0, ge=0, le=1)
    least_shared: float = Field(0.0, ge=0, le=1)  # under this overlap, the range does not count
    few_shared: float = Field(0.0, ge=0, le=1)  # under this overlap, any uncertain pair passes
    most_shared: float = Field(1.0, ge=0, le=1)  # over it, a likely duplicate always passes


@dataclass(frozen=True)
class Gate:
    """Nothing here is fitted, so out-of-fold first looks give an out-of-fold choice of pairs."""

    shortcut: float = 0.0  # a first look this near to 0 or 1 settles a pair
    settings: GateSettings = field(default_factory=GateSettings)
    is_shut: bool = False  # the slowest sources then read nothing

    def rows(self, cutoff: Cutoff, first_look: Array, pairs: TokenisedPairs) -> Array:
        """Return a mask of the pairs that a source with this cut-off reads."""
        if cutoff == "none" or (cutoff == "gate" and self.is_shut):
            return np.full(len(pairs), cutoff == "none")
        uncertain = np.abs(first_look) < logit(1 - self.shortcut)
        limits = self.settings
        if cutoff == "shortcut" or limits == GateSettings():
            return np.asarray(uncertain)
        overlap = word_overlap(pairs)
        in_range = (first_look > logit(limits.low)) & (first_look < logit(limits.high))
        in_range &= overlap >= limits.least_shared
        look_alike = (
            (overlap > limits.most_shared) & (first_look > 0) & (pairs.first != pairs.second)
        )
        return np.asarray((uncertain & (in_range | (overlap < limits.few_shared))) | look_alike)


def word_overlap(pairs: TokenisedPairs) -> Array:
    """Return the IDF-weighted Jaccard similarity of each pair's tokens."""
    shape = len(pairs.offsets) - 1, len(pairs.word_idf)
    present = np.ones(len(pairs.tokens), bool)
    bags = sparse.csr_array((present, pairs.tokens, pairs.offsets), shape, copy=True)
    bags.sum_duplicates()
    totals = bags @ pairs.word_idf
    shared = np.empty(len(pairs))
    # Each pair holds a copy of its two bags, so take few at a time where the texts are long.
    tokens = np.diff(bags.indptr)[np.append(pairs.first, pairs.second)].sum()
    for rows in np.array_split(np.arange(len(pairs)), tokens // TOKENS_AT_ONCE + 1):
        shared[rows] = (bags[pairs.first[rows]] * bags[pairs.second[rows]]) @ pairs.word_idf
    either = totals[pairs.first] + totals[pairs.second] - shared
    return np.asarray(shared / either.clip(min=1e-9)).round(6)
