"""Logistic regression in a booster's shape. On small sets it often beats trees."""

import json

import numpy as np
from pydantic import PositiveFloat

from competition.models.interface import Array, StrictSettings
from competition.models.stacking.boosters import Boosted, Rows


class Linear:
    SUFFIX = ".json"

    class Settings(StrictSettings):
        l2: PositiveFloat = 30.0

    @staticmethod
    def fit(
        settings: Settings, rows: Rows, watched: Rows | None, seed: int, device: str
    ) -> Boosted:
        from sklearn.linear_model import LogisticRegression  # scoring does without it

        inputs = np.ma.masked_invalid(rows.inputs)
        mean, low, high = (one.filled(0) for one in (inputs.mean(0), inputs.min(0), inputs.max(0)))
        centred = (inputs - mean).filled(0).astype(np.float64)
        spread = centred.std(axis=0).clip(min=1e-6)
        # The less a column says by itself, the harder it is held to zero. So a hundred weak
        # features cannot drown an encoder's few strong ones.
        strength = np.abs((rows.labels - rows.labels.mean()) @ centred) / spread
        scale = strength / max(strength.max(), 1e-9) / spread
        regression = LogisticRegression(C=1 / settings.l2, solver="newton-cholesky")
        regression.fit(centred * scale, rows.labels)
        weights = regression.coef_[0] * scale
        model = {"mean": mean, "low": low, "high": high, "weights": weights}
        model |= {"gain": (weights * spread) ** 2, "intercept": regression.intercept_}
        text = json.dumps({name: values.tolist() for name, values in model.items()})
        return Boosted(np.frombuffer(text.encode(), np.uint8), curve=np.empty(0))

    def __init__(self, model: bytes) -> None:
        self.model = model
        self._parts = {name: np.array(values) for name, values in json.loads(model).items()}

    def logits(self, inputs: Array) -> Array:
        return np.asarray(self.shap(inputs).sum(axis=1))

    def shap(self, inputs: Array) -> Array:
        parts = self._parts
        # Like a tree, it does not go on beyond the values that it has seen.
        centred = np.nan_to_num(inputs.clip(parts["low"], parts["high"]) - parts["mean"])
        return np.column_stack([centred * parts["weights"], parts["intercept"].repeat(len(inputs))])

    def gain(self) -> Array:
        return self._parts["gain"]
