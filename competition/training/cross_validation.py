"""Cross-validates the base models, so that each training row has a prediction to stack on."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from competition.models.evaluation.metrics import log_loss
from competition.models.interface import Array, StrictSettings, Weights
from competition.models.registry import BASE_MODELS
from competition.models.stacking.cascade import Cascade
from competition.runtime.compute import Compute
from competition.runtime.log import inform
from competition.training.dataset import Dataset
from competition.training.fold_fit import (
    FoldData,
    FoldJob,
    FoldModels,
    HeldOutJob,
    fit_fold,
    predict_held_out,
)
from competition.training.recipe import Recipe

ROWS_A_JOB = 50_000  # of the data, of which a job predicts one fold's uncertain ones


@dataclass
class CrossValidated:
    out_of_fold: Array  # each row's logit, from the fits that never saw it
    fits: list[Weights] = field(default_factory=list)  # in the order of their folds
    training_curves: list[Array] = field(default_factory=list)
    held_out_curves: list[Array] = field(default_factory=list)


class BaseModels(NamedTuple):
    results: dict[str, CrossValidated]
    cascade: Cascade  # which pairs the encoder reads
    gate: Cascade  # which pairs the slow models read


def train_base_models(dataset: Dataset, recipe: Recipe, compute: Compute) -> BaseModels:
    """Train the quick models. Pretrained ones then predict only what those leave uncertain."""
    settings, chosen = recipe.settings, recipe.settings.of_models()
    quick = {name: chosen[name] for name in chosen if not BASE_MODELS[name].is_pretrained}
    results = cross_validate(quick, fold_data(dataset, recipe), recipe, compute)

    quick_logits = [result.out_of_fold for result in results.values()]
    gate = cascade = Cascade.of(quick_logits, settings.shortcut, len(dataset.labels))
    if quick:
        gate = settings.gate.applied(cascade, dataset.pairs)
    for name in recipe.backbones:
        results[name] = _cross_validate_slow_model(name, dataset, gate, recipe, compute)
    return BaseModels(results, cascade, gate)


def _cross_validate_slow_model(
    name: str, dataset: Dataset, gate: Cascade, recipe: Recipe, compute: Compute
) -> CrossValidated:
    """Predict in separate jobs, so that another gate retrains nothing and a stop loses little."""
    settings, data = getattr(recipe.settings, name), fold_data(dataset, recipe, name)
    result = cross_validate({name: settings}, replace(data, predicted=False), recipe, compute)[name]
    data = replace(data, predicted=gate.uncertain_mask)
    jobs = [
        HeldOutJob(fold, rows)
        for fold in data.fold_numbers
        for rows in np.array_split(data.held_out_rows(fold), len(data.labels) // ROWS_A_JOB + 1)
    ]
    shared = FoldModels(
        name, settings, result.fits, len(data.fold_numbers), data.pairs, data.vectors
    )
    for job, scored in zip(
        jobs, compute.map("held-out pairs", predict_held_out, shared, jobs), strict=True
    ):
        result.out_of_fold[job.rows] = scored["logits"]
    result.out_of_fold = gate.fill(result.out_of_fold[gate.uncertain_mask], gate.first_look)
    _report(name, result.out_of_fold, np.arange(len(data.labels)), data)
    return result


def cross_validate(
    models: dict[str, StrictSettings], data: FoldData, recipe: Recipe, compute: Compute
) -> dict[str, CrossValidated]:
    """Fit each model once for each fold and seed, and predict each row with fits that never saw it.

    All the models' jobs share one queue, so that no core waits for a model's last fold.
    """
    jobs = fold_jobs(models, data, recipe)
    results = {name: CrossValidated(np.zeros(len(data.labels), np.float32)) for name in models}
    for job, fit in zip(jobs, compute.map("base models", fit_fold, data, jobs), strict=True):
        result, rows = results[job.name], data.held_out_rows(job.fold)
        result.out_of_fold[rows] += fit["held_out_logits"] / recipe.settings.seeds
        result.fits.append(fit["weights"])
        if len(fit["training_curve"]):
            result.training_curves.append(fit["training_curve"])
        if len(fit["held_out_curve"]):
            result.held_out_curves.append(fit["held_out_curve"])
        if len(rows):
            _report(f"{job.name}, fold {job.fold + 1}", fit["held_out_logits"], rows, data)
    return results


def _report(name: str, logits: Array, rows: Array, data: FoldData) -> None:
    labelled = data.trainable[rows]
    inform(
        f"  {name}: held-out log loss {log_loss(data.labels[rows][labelled], logits[labelled]):.4f}"
    )


def fold_jobs(models: dict[str, StrictSettings], data: FoldData, recipe: Recipe) -> list[FoldJob]:
    def seed(fold: int, repeat: int) -> int:
        return int(np.random.SeedSequence([recipe.seed, fold, repeat]).generate_state(1)[0])

    return [
        FoldJob(name, settings, fold, seed(fold, repeat))
        for fold in data.fold_numbers
        for name, settings in models.items()
        for repeat in range(recipe.settings.seeds)
    ]


def fold_data(dataset: Dataset, recipe: Recipe, model: str = "") -> FoldData:
    """A pretrained `model` is fitted fewer times, and each fit holds out several of the folds."""
    backbone = recipe.backbones.get(model, {})
    return FoldData(
        pairs=dataset.pairs,
        vectors=dataset.lexicon.network_vectors,
        labels=dataset.labels,
        folds=dataset.folds % recipe.settings.transformer_folds if backbone else dataset.folds,
        trainable=np.arange(len(dataset.labels)) < dataset.labelled_count,
        backbone=backbone,
    )


def scoring_fits(model: str, result: CrossValidated, recipe: Recipe) -> list[Weights]:
    """Return the weights used for new pairs: every fold's, or their average.

    Fits that were tuned briefly from one checkpoint stay close enough to be averaged.
    """
    fits = result.fits
    if not (BASE_MODELS[model].is_pretrained and recipe.settings.average_transformers):
        return fits
    learned = [key for key, values in fits[0].items() if values.dtype.kind == "f"]
    return [fits[0] | {key: np.mean([fit[key] for fit in fits], axis=0) for key in learned}]
