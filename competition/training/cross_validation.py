"""The out-of-fold loop: each training pair is predicted by fits that never saw its fold."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from competition.columns.base_models import CrossEncoder, FittedSource
from competition.columns.jobs import needs_of
from competition.models.evaluation.metrics import log_loss
from competition.models.interface import Array, Weights
from competition.runtime.compute import Compute
from competition.runtime.log import inform
from competition.training.added_rows import barred_by_fit
from competition.training.dataset import Dataset
from competition.training.fold_fit import (
    FoldData,
    FoldJob,
    FoldModels,
    HeldOutJob,
    fit_fold,
    predict_held_out,
)
from competition.training.network_checks import is_constant_in_a_fold
from competition.training.recipe import Recipe

ROWS_A_JOB = 50_000  # each fold gets one prediction job for this many training rows


@dataclass
class CrossValidated:
    out_of_fold: Array  # each row's logit, from the fits that never saw it
    fits: list[Weights] = field(default_factory=list)  # in the order of their folds
    training_curves: list[Array] = field(default_factory=list)
    held_out_curves: list[Array] = field(default_factory=list)
    is_constant: bool = False  # in some fold, so that it has learned nothing there


def cross_validate(
    models: Sequence[FittedSource], data: FoldData, recipe: Recipe, compute: Compute
) -> dict[str, CrossValidated]:
    """Fit each model for each fold and seed, and predict each row with the fits that lack it.

    The models share one queue, so that no core waits for a model's last fold.
    """
    seeds = recipe.settings.seeds
    results = {one.name: CrossValidated(np.zeros(len(data.folds), np.float32)) for one in models}
    jobs = fold_jobs(models, data, recipe)
    fits = compute.map("base models", fit_fold, data, jobs, data.needs)
    for job, fit in zip(jobs, fits, strict=True):
        result = results[job.name]
        rows = data.held_out_rows(job.fold)
        result.out_of_fold[rows] += fit["held_out_logits"] / seeds
        result.fits.append(sharing_arrays(fit["weights"], result.fits))
        if len(fit["training_curve"]):
            result.training_curves.append(fit["training_curve"])
        if len(fit["held_out_curve"]):
            result.held_out_curves.append(fit["held_out_curve"])
        if len(result.fits) % seeds == 0:  # the fold has all its seeds
            _assess(f"{job.name}, fold {job.fold + 1}", result, rows, data)
    return results


def cross_validate_gated(
    model: CrossEncoder, rows: Array, data: FoldData, recipe: Recipe, compute: Compute
) -> CrossValidated:
    """Predict only the mask `rows`, which the gate chose.

    That has jobs of its own, so that a new gate retrains nothing and a stop loses little.
    """
    result = cross_validate([model], replace(data, predicted=False), recipe, compute)[model.name]
    data = replace(data, predicted=rows)
    jobs = [
        HeldOutJob(fold, part)
        for fold in data.fold_numbers
        for part in np.array_split(data.held_out_rows(fold), len(rows) // ROWS_A_JOB + 1)
    ]
    fold_count = len(data.fold_numbers)
    shared = FoldModels(
        model.architecture, model.settings, result.fits, fold_count, data.pairs, data.vectors
    )
    one_fold = replace(model, fits=result.fits[: recipe.settings.seeds], backbone=None)
    needs = needs_of([one_fold], max(len(job.rows) for job in jobs))
    predicted = compute.map("held-out pairs", predict_held_out, shared, jobs, needs)
    for job, scored in zip(jobs, predicted, strict=True):
        result.out_of_fold[job.rows] = scored["logits"]
    _assess(f"{model.name}, on its pairs", result, np.flatnonzero(rows), data)
    return result


def sharing_arrays(weights: Weights, earlier_fits: list[Weights]) -> Weights:
    """Hold only once what is the same in every fit, such as a backbone's frozen layers."""
    if not earlier_fits:
        return weights
    first = earlier_fits[0]
    return {
        key: first[key] if np.array_equal(first[key], array) else array
        for key, array in weights.items()
    }


def _assess(name: str, result: CrossValidated, rows: Array, data: FoldData) -> None:
    """Look at a model's logits for some rows that it has read."""
    labelled = rows[data.trainable[rows]]
    if len(labelled):
        logits = result.out_of_fold[labelled]
        inform(f"  {name}: held-out log loss {log_loss(data.labels[labelled], logits):.4f}")
        result.is_constant |= is_constant_in_a_fold(logits, data.folds[labelled])


def fold_jobs(models: Sequence[FittedSource], data: FoldData, recipe: Recipe) -> list[FoldJob]:
    def seed(fold: int, repeat: int) -> int:
        return int(np.random.SeedSequence([recipe.seed, fold, repeat]).generate_state(1)[0])

    return [
        FoldJob(model.name, model.architecture, model.settings, fold, seed(fold, repeat))
        for fold in data.fold_numbers
        for model in models
        for repeat in range(recipe.settings.seeds)
    ]


def fold_data(dataset: Dataset, recipe: Recipe, model: FittedSource | None = None) -> FoldData:
    """A cross-encoder is fitted fewer times, and each fit holds out several of the folds."""
    fit_of_fold = np.arange(dataset.folds.max() + 1, dtype=dataset.folds.dtype)
    backbone = {}
    if isinstance(model, CrossEncoder) and model.backbone:
        fit_of_fold %= recipe.settings.of_cross_encoders()[model.name].folds
        backbone = model.backbone.weights
    data = FoldData(
        pairs=dataset.pairs,
        vectors=dataset.lexicon.network_vectors,
        labels=dataset.labels,
        folds=fit_of_fold[dataset.folds],
        trainable=np.arange(len(dataset.labels)) < dataset.labelled_count,
        backbone=backbone,
    )
    if not (added := dataset.train_only):
        return data
    return replace(
        data,
        pairs=added.pairs,
        labels=np.append(data.labels, added.labels),
        trainable=np.append(data.trainable, np.ones(len(added.labels), bool)),
        barred=barred_by_fit(added.barred, len(data.fold_numbers)),
    )
