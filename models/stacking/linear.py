"""Logistic regression with a booster's interface. On small sets it often beats trees."""

import json

import numpy as np
from pydantic import PositiveFloat
from scipy.special import expit

from competition.models.interface import Array, StrictSettings
from competition.models.stacking.boosters import Boosted, Rows

ANCHOR_ROWS = 700  # with this many labels, the penalty on a correction is twice `l2`
INTERCEPT_L2 = 20.0
LARGEST_LOGIT = 20


class Linear:
    SUFFIX = ".json"

    class Settings(StrictSettings):
        l2: PositiveFloat = 30.0

    @staticmethod
    def fit(
        settings: Settings, rows: Rows, watched: Rows | None, seed: int, device: str
    ) -> Boosted:
        """With an anchor column, learn only a penalised correction to that logit."""
        inputs = np.ma.masked_invalid(rows.inputs, copy=False)
        mean, low, high = (one.filled(0) for one in (inputs.mean(0), inputs.min(0), inputs.max(0)))
        # Several fits run at once, so each makes one copy of its inputs and changes it in place.
        design = np.ones((len(inputs), len(mean) + 1))  # the last column is the intercept's
        centred = np.subtract(rows.inputs, mean, out=design[:, :-1])
        np.copyto(centred, 0, where=inputs.mask)
        spread = np.array([column.std() for column in centred.T]).clip(min=1e-6)
        start = np.zeros(len(centred)) if rows.anchor is None else rows.inputs[:, rows.anchor]
        # The less a column says by itself, the harder it is held to zero. So a hundred weak
        # features cannot drown an encoder's few strong ones.
        expected = rows.labels.mean() if rows.anchor is None else expit(start)
        strength = np.abs((rows.labels - expected) @ centred) / spread
        scale = strength / max(strength.max(), 1e-9) / spread
        penalties = np.append(np.full(len(scale), settings.l2), 0.0)
        if rows.anchor is not None:  # with few labels, a good start is worth more than they are
            penalties *= 1 + ANCHOR_ROWS / len(start)
            penalties[-1] = INTERCEPT_L2
        centred *= scale
        fitted = _penalised_fit(design, rows.labels, start, penalties)
        weights = fitted[:-1] * scale
        intercept = fitted[-1:]
        if rows.anchor is not None:
            weights[rows.anchor] += 1
            intercept += mean[rows.anchor]
            low[rows.anchor] = -LARGEST_LOGIT
            high[rows.anchor] = LARGEST_LOGIT
        model = {"mean": mean, "low": low, "high": high, "weights": weights}
        model |= {"gain": (weights * spread) ** 2, "intercept": intercept}
        return Boosted(np.frombuffer(_as_json(model), np.uint8), curve=np.empty(0))

    def __init__(self, model: bytes) -> None:
        self.model = model
        self._parts = {name: np.array(values) for name, values in json.loads(model).items()}

    @classmethod
    def of(cls, weights: Array, intercept: float, means: Array) -> "Linear":
        """Wrap coefficients that were fitted elsewhere."""
        limits = np.full(len(weights), LARGEST_LOGIT)
        model = {"mean": means, "low": -limits, "high": limits, "weights": weights}
        return cls(
            _as_json(
                model | {"gain": weights**2, "intercept": intercept + weights @ means[:, None]}
            )
        )

    def logits(self, inputs: Array) -> Array:
        return np.asarray(self.shap(inputs).sum(axis=1))

    def shap(self, inputs: Array) -> Array:
        parts = self._parts
        # Like a tree, it does not extrapolate beyond the values that it has seen.
        centred = np.nan_to_num(inputs.clip(parts["low"], parts["high"]) - parts["mean"])
        return np.column_stack([centred * parts["weights"], parts["intercept"].repeat(len(inputs))])

    def gain(self) -> Array:
        return self._parts["gain"]


def _as_json(model: dict[str, Array]) -> bytes:
    return json.dumps({name: values.tolist() for name, values in model.items()}).encode()


def _penalised_fit(inputs: Array, labels: Array, start: Array, penalties: Array) -> Array:
    """Logistic regression with a fixed offset, which scikit-learn's cannot take."""
    from scipy.optimize import minimize  # scoring does without it

    def loss_and_slope(weights: Array) -> tuple[float, Array]:
        logits = start + inputs @ weights
        loss = np.sum(np.logaddexp(0, logits) - labels * logits) + penalties @ weights**2 / 2
        return loss, (expit(logits) - labels) @ inputs + penalties * weights

    return minimize(loss_and_slope, np.zeros(inputs.shape[1]), jac=True, method="L-BFGS-B").x
