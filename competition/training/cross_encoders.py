"""Trains a cross-encoder: the fits that validate it, and those that score new pairs."""

from dataclasses import replace

import numpy as np

from competition.columns.base_models import CrossEncoder
from competition.models.interface import Array, Weights
from competition.runtime.compute import Compute
from competition.training.cross_validation import (
    CrossValidated,
    cross_validate_gated,
    fold_data,
    fold_jobs,
    sharing_arrays,
)
from competition.training.dataset import Dataset
from competition.training.fold_fit import FoldData, RefitData, refit_fold
from competition.training.recipe import Recipe


def train_cross_encoder(
    model: CrossEncoder, rows: Array, dataset: Dataset, recipe: Recipe, compute: Compute
) -> tuple[CrossEncoder, CrossValidated]:
    """Return the model as it will score new pairs, and its cross-validation on the mask `rows`."""
    # It reads word pieces, so its workers need no copy of the word vectors.
    data = replace(fold_data(dataset, recipe, model), vectors=np.empty((0, 0), np.float32))
    result = cross_validate_gated(model, rows, data, recipe, compute)

    # A refit and an average have both seen every fold, so neither may predict a training pair.
    section = recipe.settings.of_cross_encoders()[model.name]
    fits = result.fits
    if section.refit:
        fits = _refitted(model, fits, data, recipe, compute)
    elif section.average:
        fits = [_averaged(fits)]
    return replace(model, fits=fits, backbone=None), result


def _refitted(
    model: CrossEncoder, fits: list[Weights], data: FoldData, recipe: Recipe, compute: Compute
) -> list[Weights]:
    """For each seed, train the fit that saw most on, with the pairs that it held out."""
    fold = max(data.fold_numbers, key=lambda fold: len(data.learned_rows(fold)))
    every_job = fold_jobs([model], data, recipe)
    jobs = [job for job in every_job if job.fold == fold]
    shared = RefitData(data, {job.seed: fits[every_job.index(job)] for job in jobs})
    refits = compute.map("refit", refit_fold, shared, jobs, data.needs)
    return [sharing_arrays(refit["weights"], fits) for refit in refits]


def _averaged(fits: list[Weights]) -> Weights:
    """Fits that were tuned briefly from one checkpoint stay close enough to be averaged."""
    first, *others = fits
    learned = [key for key in first if any((fit[key] != first[key]).any() for fit in others)]
    return first | {key: np.mean([fit[key] for fit in fits], axis=0) for key in learned}
