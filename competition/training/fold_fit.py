"""One base model's fit on one fold: the job that workers run."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypedDict

import numpy as np

from competition.models.interface import (
    Array,
    Context,
    ModelError,
    StrictSettings,
    TokenisedPairs,
    Weights,
)
from competition.models.registry import BASE_MODELS
from competition.runtime.jobs import Task
from competition.runtime.scheduling import Needs
from competition.runtime.workers import sole_use_of_gpu

# This many held-out pairs are scored after each epoch, for the report's learning curves.
WATCHED_PAIRS = 4000
# A fit's peak memory, by estimate. A backbone is stored in 16 bits, and trains in float32 with
# its gradients, Adam's moments and its activations.
BYTES_A_ROW, COPIES_OF_A_BACKBONE = 1200, 9


@dataclass(frozen=True)
class FoldData:
    """What all fits share. Any rows beyond those with `folds` are the train-only pairs."""

    pairs: TokenisedPairs
    vectors: Array
    labels: Array
    folds: Array
    trainable: Array  # a mask of the rows that may be learned from
    predicted: Array | bool = True  # a mask of the rows that need a prediction
    backbone: Weights = field(default_factory=dict)
    barred: Array | None = None  # [fold, train-only pair]: that fold's fit must not learn from it

    @property
    def fold_numbers(self) -> range:
        return range(int(self.folds.max()) + 1)

    @property
    def needs(self) -> Needs:
        network = COPIES_OF_A_BACKBONE * sum(array.nbytes for array in self.backbone.values())
        return Needs(max(BYTES_A_ROW * len(self.labels), network), gpu_memory=network)

    def learned_rows(self, fold: int) -> Array:
        allowed = self.folds != fold
        if self.barred is not None:
            allowed = np.append(allowed, ~self.barred[fold])
        return np.flatnonzero(self.trainable & allowed)

    def held_out_rows(self, fold: int) -> Array:
        return np.flatnonzero((self.folds == fold) & self.predicted)


class FoldJob(NamedTuple):
    name: str
    architecture: str  # its name in the table of base models
    settings: StrictSettings
    fold: int
    seed: int

    @property
    def cost(self) -> float:
        return getattr(self.settings, "epochs", 0.2)


class FoldFit(TypedDict):
    weights: Weights
    training_curve: Array
    held_out_curve: Array
    held_out_logits: Array


def fit_fold(data: FoldData, job: FoldJob, task: Task) -> FoldFit:
    """Train on the other folds, and predict this one."""
    model = BASE_MODELS[job.architecture].module
    rows = data.learned_rows(job.fold)
    held_out = np.flatnonzero(data.trainable[: len(data.folds)] & (data.folds == job.fold))
    watched = np.random.default_rng(job.seed).permutation(held_out)[:WATCHED_PAIRS]
    context = replace(
        _context(data, job, task),
        watched=(data.pairs.take(watched), data.labels[watched]) if len(watched) else None,
    )
    fitted = model.fit(job.settings, data.pairs.take(rows), data.labels[rows], context)
    logits = np.empty(0, np.float32)
    if len(predicted := data.held_out_rows(job.fold)):
        score = model.load(job.settings, [fitted.weights], data.vectors, task.device)
        logits = score(data.pairs.take(predicted))[0]
    if not np.isfinite(logits).all():
        raise ModelError("training diverged: lower its learning_rate")
    return FoldFit(
        weights=fitted.weights,
        training_curve=fitted.curve,
        held_out_curve=fitted.held_out_curve,
        held_out_logits=logits,
    )


class RefitData(NamedTuple):
    data: FoldData
    earlier_fits: dict[int, Weights]  # by the seed of the job that goes on from each


def refit_fold(shared: RefitData, job: FoldJob, task: Task) -> dict[str, Weights]:
    """Train this fold's fit on, with the pairs that it held out."""
    data = shared.data
    rows = np.setdiff1d(np.flatnonzero(data.trainable), data.learned_rows(job.fold))
    context = replace(_context(data, job, task), earlier_fit=shared.earlier_fits[job.seed])
    model = BASE_MODELS[job.architecture].module
    fitted = model.fit(job.settings, data.pairs.take(rows), data.labels[rows], context)
    return {"weights": fitted.weights}


def _context(data: FoldData, job: FoldJob, task: Task) -> Context:
    return Context(
        vectors=data.vectors,
        seed=job.seed,
        device=task.device,
        on_progress=task.on_progress,
        checkpoint=task.checkpoint,
        backbone=data.backbone,
        sole_use_of_device=sole_use_of_gpu,
    )


class FoldModels(NamedTuple):
    architecture: str
    settings: StrictSettings
    fits: list[Weights]  # in the order of their folds, with one for each seed
    fold_count: int
    pairs: TokenisedPairs
    vectors: Array


class HeldOutJob(NamedTuple):
    fold: int
    rows: Array

    @property
    def cost(self) -> int:
        return len(self.rows)


def predict_held_out(models: FoldModels, job: HeldOutJob, task: Task) -> dict[str, Array]:
    seeds = len(models.fits) // models.fold_count
    fits = models.fits[job.fold * seeds : (job.fold + 1) * seeds]
    score = BASE_MODELS[models.architecture].module.load(
        models.settings, fits, models.vectors, task.device
    )
    return {"logits": score(models.pairs.take(job.rows)).mean(axis=0)}
