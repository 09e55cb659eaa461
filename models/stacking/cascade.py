"""Tells plain pairs from those in doubt, so that only the latter get the costly work."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from competition.models.interface import Array


class Cascade(NamedTuple):
    logits: Array  # of every pair
    uncertain_rows: Array  # rows

    @classmethod
    def of(cls, quick_logits: Iterable[Array], margin: float) -> "Cascade":
        """Nothing is fitted here, so out-of-fold logits give an out-of-fold look."""
        logits = np.mean(list(quick_logits), axis=0)
        return cls(logits, np.flatnonzero(np.abs(logits) < np.log(1 / margin - 1)))

    def filled(self, values: Array | float, elsewhere: Array | float = np.nan) -> Array:
        """A whole column, given its values for the rows in doubt."""
        column = np.full(len(self.logits), elsewhere, np.float32)
        column[self.uncertain_rows] = values
        return column
