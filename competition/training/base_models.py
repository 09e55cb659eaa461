"""Trains each base model on each fold, and caches each fit as it ends."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from competition.models import registry
from competition.models.interface import Array, Fitted, StrictSettings, Weights
from competition.models.stacking.cascade import Cascade
from competition.runtime.code_digests import code_digest
from competition.runtime.digests import digest
from competition.runtime.services import Services
from competition.runtime.terminal import progress
from competition.training.fold_fit import Fit, FoldData, FoldJob, FoldResult, fit_fold
from competition.training.recipe import Recipe
from competition.training.training_set import TrainingSet

SCORING_CODE = "competition.models.neural.scoring"


class BaseResult(NamedTuple):
    fits: list[Weights]
    out_of_fold: Array
    curves: list[Array]


def fold_data(training: TrainingSet) -> FoldData:
    real = np.arange(len(training.labels)) < training.labelled_count
    vectors = training.lexicon.network_vectors
    return FoldData(training.pairs, vectors, training.labels, training.folds, real)


def train_base_models(
    training: TrainingSet, recipe: Recipe, services: Services
) -> tuple[dict[str, BaseResult], Cascade | None]:
    """With a shortcut, costly models predict only the rows that the others leave in doubt."""
    data, chosen = fold_data(training), recipe.settings.of_models()
    quick = {
        name: one for name, one in chosen.items() if not registry.BASE_MODELS[name].is_pretrained
    }
    results, look = _cross_fit(data, quick, recipe, services), None
    if quick and recipe.settings.shortcut:
        look = Cascade.of((one.out_of_fold for one in results.values()), recipe.settings.shortcut)
        data = replace(data, predicted=look.filled(True, False) > 0)
    for name in [name for name in chosen if name not in quick]:
        shared = replace(
            data, folds=data.folds % folds_of(recipe, name), backbone=recipe.backbones[name]
        )
        results |= _cross_fit(shared, {name: chosen[name]}, recipe, services)
        if look:
            logits = look.filled(results[name].out_of_fold[look.uncertain_rows], look.logits)
            results[name] = results[name]._replace(out_of_fold=logits)
    return results, look


def _cross_fit(
    data: FoldData, chosen: dict[str, StrictSettings], recipe: Recipe, services: Services
) -> dict[str, BaseResult]:
    fits = [fit for model in chosen.items() for fit in plan_fits(recipe, *model)]
    fits.sort(key=lambda fit: fit.fold)  # so that unlike jobs run side by side
    results = {name: BaseResult([], np.zeros(len(data.labels), np.float32), []) for name in chosen}
    for fit, done in zip(fits, fit_in_order(data, fits, services), strict=True):
        result = results[fit.model]
        result.out_of_fold[data.held_out(fit.fold)] += done.out_of_fold / recipe.settings.seeds
        result.fits.append(dict(sorted(done.fitted.weights.items())))
        if len(done.fitted.curve):
            result.curves.append(done.fitted.curve)
    return results


def folds_of(recipe: Recipe, model: str) -> int:
    """A costly model may hold out several of the run's folds at once: those equal modulo this."""
    settings = recipe.settings
    return (
        min(settings.folds, settings.transformer_folds)
        if registry.BASE_MODELS[model].is_pretrained
        else settings.folds
    )


def scoring_fits(recipe: Recipe, model: str, fits: list[Weights]) -> list[Weights]:
    """Those that score new pairs. Fits tuned from one checkpoint stay near enough to average."""
    if not (registry.BASE_MODELS[model].is_pretrained and recipe.settings.average_transformers):
        return fits
    learned = [key for key, values in fits[0].items() if values.dtype.kind == "f"]
    return [fits[0] | {key: np.mean([fit[key] for fit in fits], axis=0) for key in learned}]


def plan_fits(recipe: Recipe, model: str, settings: StrictSettings) -> list[Fit]:
    def seed(*place: int) -> int:
        return int(np.random.SeedSequence([recipe.seed, *place]).generate_state(1)[0])

    folds, repeats = range(folds_of(recipe, model)), range(recipe.settings.seeds)
    return [Fit(model, settings, fold, seed(fold, repeat)) for fold in folds for repeat in repeats]


def fit_in_order(data: FoldData, fits: list[Fit], services: Services) -> Generator[FoldResult]:
    stored = {fit: _StoredFit(data, fit, services) for fit in fits}
    results = {fit: entry.result() for fit, entry in stored.items()}
    jobs = [
        FoldJob(fit, services.worker_device, stored[fit].fitted(), stored[fit].checkpoint)
        for fit, result in results.items()
        if result is None
    ]
    with (
        progress("base models", sum(job.fit.cost for job in jobs)) as advance,
        closing(services.workers.map(fit_fold, data, jobs, advance)) as finished,
    ):
        for fit in fits:
            while (result := results[fit]) is None:
                job, done = next(finished)
                stored[job.fit].store(done)
                results[job.fit] = done
            yield result


class _StoredFit:
    """A fit's cache entries. Its weights outlive a change to the code that only scores."""

    def __init__(self, data: FoldData, fit: Fit, services: Services) -> None:
        modules = fit_fold.__module__, f"competition.models.base.{fit.model}"
        training_code = code_digest(*modules, without=(registry.__name__, SCORING_CODE))
        key = digest(training_code, data.key, fit, data.backbone)
        scored = digest(key, code_digest(*modules, without=(registry.__name__,)), data.predicted)
        self.cache = services.cache
        self.weights_name = f"{fit.model}-fold{fit.fold}-{key}"
        self.logits_name = f"held_out-{fit.model}-fold{fit.fold}-{scored}"
        self.checkpoint = services.checkpoint(self.weights_name)

    def fitted(self) -> Fitted | None:
        entry = self.cache.load(self.weights_name)
        if entry is None:
            return None
        curve = entry.pop("curve")
        return Fitted(entry, curve)

    def result(self) -> FoldResult | None:
        entry = self.cache.load(self.logits_name)
        fitted = self.fitted() if entry else None
        return FoldResult(fitted, entry["logits"]) if entry and fitted else None

    def store(self, result: FoldResult) -> None:
        self.cache.store(self.weights_name, result.fitted.weights | {"curve": result.fitted.curve})
        self.cache.store(self.logits_name, {"logits": result.out_of_fold})
        if self.checkpoint:
            self.checkpoint.discard()
