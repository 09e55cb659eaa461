"""One base model's fit on one fold: the job that workers run."""

from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from competition.errors import FitError
from competition.models.interface import (
    Array,
    Checkpoint,
    Context,
    Fitted,
    ModelError,
    Pairs,
    StrictSettings,
    Weights,
)
from competition.models.neural.training import TrainingSettings
from competition.models.registry import BASE_MODELS
from competition.runtime.devices import local_device
from competition.runtime.digests import digest
from competition.runtime.workers import Advance, as_shares, sole_use_of_card


@dataclass(frozen=True)
class FoldData:
    """What all fits share. Only `trainable` rows are learned from."""

    pairs: Pairs
    vectors: Array
    labels: Array
    folds: Array
    trainable: Array
    predicted: Array | bool = True
    backbone: Weights = field(default_factory=dict)

    def held_out(self, fold: int) -> Array:
        """The rows that this fold's fits predict."""
        return np.flatnonzero((self.folds == fold) & self.predicted)

    @cached_property
    def key(self) -> str:
        """Covers all that weights depend on."""
        return digest(vars(self.pairs), self.vectors, self.labels, self.folds, self.trainable)


class Fit(NamedTuple):
    model: str
    settings: StrictSettings
    fold: int
    seed: int

    @property
    def cost(self) -> float:
        """A rough weight, for the time left."""
        return getattr(self.settings, "epochs", 0.2)


class FoldJob(NamedTuple):
    fit: Fit
    device: str
    fitted: Fitted | None = None  # if it is trained already, and only needs to predict
    checkpoint: Checkpoint | None = None


class FoldResult(NamedTuple):
    fitted: Fitted
    out_of_fold: Array


def fit_fold(data: FoldData, job: FoldJob, advance: Advance) -> FoldResult:
    fit, on_progress = job.fit, as_shares(advance, job.fit.cost)
    model, rows = (
        BASE_MODELS[fit.model].module,
        np.flatnonzero(data.trainable & (data.folds != fit.fold)),
    )
    context = Context(
        data.vectors, fit.seed, local_device(job.device), on_progress, job.checkpoint, data.backbone
    )
    is_network = isinstance(fit.settings, TrainingSettings)
    try:
        with sole_use_of_card() if is_network else nullcontext():
            fitted = job.fitted or model.fit(
                fit.settings, data.pairs.take(rows), data.labels[rows], context
            )
            score = model.load(fit.settings, [fitted.weights], data.vectors, context.device)
            logits = score(data.pairs.take(data.held_out(fit.fold)))[0]
        if not np.isfinite(logits).all():
            raise ModelError("training diverged: lower its learning_rate")
    except ModelError as error:
        raise FitError(f"{fit.model}: {error}.") from error
    on_progress(1)
    return FoldResult(fitted, logits)
