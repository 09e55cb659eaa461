"""The cascade: quick models settle the plain pairs, and slow ones read only the uncertain rest."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from competition.models.interface import Array


class Cascade(NamedTuple):
    first_look: Array  # each pair's mean logit from the quick models
    uncertain_mask: Array

    @classmethod
    def of(cls, quick_logits: Iterable[Array], margin: float, count: int) -> "Cascade":
        """A probability within `margin` of 0 or 1 settles a pair. No models settle none.

        Nothing is fitted here, so out-of-fold logits give an out-of-fold cascade.
        """
        first_look = np.mean(list(quick_logits) or [np.zeros(count, np.float32)], axis=0)
        return cls(first_look, np.abs(first_look) < logit(1 - margin))

    def closed(self) -> "Cascade":
        return Cascade(self.first_look, np.zeros_like(self.uncertain_mask))

    def fill(self, uncertain: Array, settled: Array | float = np.nan) -> Array:
        """Make a whole column from the uncertain rows' values, and what the others get."""
        column = np.full(len(self.first_look), settled, np.float32)
        column[self.uncertain_mask] = uncertain
        return column
