"""Whether one set of predictions is clearly better than another."""

from typing import NamedTuple

from competition.models.evaluation.metrics import log_loss, loss_change
from competition.models.interface import Array

CLEAR = 2  # standard errors
SMALLEST_SHOWN = 0.00001


class Change(NamedTuple):
    """How the cross-validated log loss differs between two sets of predictions."""

    old_loss: float
    new_loss: float
    change: float
    error: float

    @classmethod
    def between(cls, old: Array, new: Array, labels: Array) -> "Change":
        return cls(log_loss(labels, old), log_loss(labels, new), *loss_change(labels, old, new))

    @property
    def verdict(self) -> str:
        if abs(self.change) <= max(CLEAR * self.error, SMALLEST_SHOWN):
            return "not clearly better or worse than"
        return "better than" if self.change < 0 else "worse than"

    def __str__(self) -> str:
        return f"{self.change:+.5f} ± {self.error:.5f}"
