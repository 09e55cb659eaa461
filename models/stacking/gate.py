"""Chooses the pairs that a slow pretrained model reads."""

from pydantic import Field
from scipy.special import logit

from competition.models.interface import Array, Pairs, StrictSettings
from competition.models.stacking.cascade import Cascade


class Gate(StrictSettings):
    low: float = Field(0.0, ge=0, le=1)
    high: float = Field(1.0, ge=0, le=1)

    def applied(self, cascade: Cascade, pairs: Pairs, vectors: Array) -> Cascade:
        look = cascade.first_look
        within = cascade.uncertain_mask & (look > logit(self.low)) & (look < logit(self.high))
        return Cascade(look, within)
