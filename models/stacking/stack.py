"""A meta-model: its members' logits, blended. They are boosters, and perhaps a regression."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from competition.models.interface import Array, Columns, StrictSettings
from competition.models.stacking.boosters import BOOSTERS, Booster, LightGBM, XGBoost
from competition.models.stacking.linear import Linear

MEMBERS: dict[str, Any] = {**BOOSTERS, "linear": Linear}
COLUMNS_AT_ONCE = 16  # they fill a cache line, and turning all at once would double the memory


class StackSettings(StrictSettings):
    lightgbm: LightGBM.Settings = LightGBM.Settings()
    xgboost: XGBoost.Settings = XGBoost.Settings()
    linear: Linear.Settings = Linear.Settings()


def assemble(names: list[str], columns: Columns, rows: Array | slice = slice(None)) -> Array:
    """A stack's inputs, [row, name]. Training, test pairs and serving all get theirs here."""
    inputs = np.empty((len(columns[names[0]][rows]), len(names)), np.float32)
    for start in range(0, len(names), COLUMNS_AT_ONCE):
        block = slice(start, start + COLUMNS_AT_ONCE)
        inputs[:, block] = np.array([columns[name][rows] for name in names[block]], np.float32).T
    return inputs


@dataclass(frozen=True)
class Stack:
    inputs: list[str]
    members: dict[str, Booster | Linear]
    weights: dict[str, float]

    def score(self, columns: Columns) -> Array:
        """Logits from named columns. Those that the stack never learned from are skipped."""
        return self.logits(assemble(self.inputs, columns))

    def logits(self, inputs: Array) -> Array:
        return self._blend({name: one.logits(inputs) for name, one in self.members.items()})

    def shap(self, inputs: Array) -> Array:
        """Each input's part in each logit, and last the constant part. A row sums to its logit."""
        return self._blend({name: one.shap(inputs) for name, one in self.members.items()})

    def gain(self) -> Array:
        """Each input's fraction of the splits' gain."""
        gains = {name: booster.gain() for name, booster in self.members.items()}
        return self._blend({name: gain / (gain.sum() or 1) for name, gain in gains.items()})

    @property
    def cache_key(self) -> list[object]:
        """All that its logits depend on."""
        models = [np.frombuffer(booster.model, np.uint8) for booster in self.members.values()]
        return [self.inputs, models, self.weights]

    def _blend(self, values: dict[str, Array]) -> Array:
        return np.asarray(sum(self.weights[name] * value for name, value in values.items()))
