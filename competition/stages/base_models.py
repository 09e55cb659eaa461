"""Trains each base model on each fold."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from competition.cache import Entry
from competition.digests import code_digest, digest
from competition.errors import FitError
from competition.run import Run
from competition.stages.training_set import TrainingSet
from competition.terminal import progress
from competition.workers import Advance, local_device
from features.arrays import Array
from models.interface import Context, ModelError, Pairs, StrictSettings, Weights
from models.registry import BASE_MODELS, pretrained_digest


@dataclass(frozen=True)
class FoldData:
    """What all fits share. Only `trainable` rows are learned from; every row is predicted."""

    pairs: Pairs
    vectors: Array
    labels: Array
    folds: Array
    trainable: Array
    device: str

    @classmethod
    def of(cls, run: Run, training: TrainingSet) -> "FoldData":
        real = np.arange(len(training.labels)) < training.real
        vectors = training.lexicon.network_vectors
        return cls(
            training.pairs, vectors, training.labels, training.folds, real, run.options.device
        )

    @cached_property
    def key(self) -> str:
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


class BaseResult(NamedTuple):
    fits: list[Weights]
    out_of_fold: Array
    curves: list[Array]


def train_base_models(run: Run, training: TrainingSet) -> dict[str, BaseResult]:
    fits = [fit for model in run.settings.of_models().items() for fit in plan_fits(run, *model)]
    results = {
        name: BaseResult([], np.zeros(len(training.labels), np.float32), [])
        for name in run.settings.of_models()
    }
    for fit, weights in zip(fits, fit_in_order(run, FoldData.of(run, training), fits), strict=True):
        result, held_out = results[fit.model], training.folds == fit.fold
        result.out_of_fold[held_out] += weights.pop("out_of_fold") / run.settings.seeds
        if "curve" in weights:
            result.curves.append(weights.pop("curve"))
        result.fits.append(dict(sorted(weights.items())))  # a cached entry has another order
    return results


def plan_fits(run: Run, model: str, settings: StrictSettings) -> list[Fit]:
    def seed(*place: int) -> int:
        return int(np.random.SeedSequence([run.options.seed, *place]).generate_state(1)[0])

    folds, repeats = range(run.settings.folds), range(run.settings.seeds)
    return [Fit(model, settings, fold, seed(fold, repeat)) for fold in folds for repeat in repeats]


def fit_in_order(run: Run, data: FoldData, fits: list[Fit]) -> Generator[Entry]:
    """Yield each fit's weights and `out_of_fold` logits. Each is cached as soon as it ends."""

    def name(fit: Fit) -> str:
        code = code_digest(f"models.{fit.model}")
        key = digest(code, data.key, fit, pretrained_digest(fit.model, fit.settings))
        return f"{fit.model}-fold{fit.fold}-{key}"

    entries = {name(fit): run.cache.load(name(fit)) for fit in fits}
    missing = [fit for fit in fits if entries[name(fit)] is None]
    with (
        progress("base models", sum(fit.cost for fit in missing)) as advance,
        closing(run.workers.map(fit_fold, data, missing, advance)) as finished,
    ):
        for wanted in map(name, fits):
            while (entry := entries[wanted]) is None:
                fit, result = next(finished)
                run.cache.store(name(fit), result)
                entries[name(fit)] = result
            yield entry


def fit_fold(data: FoldData, fit: Fit, advance: Advance) -> Entry:
    reported = 0.0

    def on_progress(share: float) -> None:
        nonlocal reported
        advance((share - reported) * fit.cost)
        reported = share

    model, held_out = BASE_MODELS[fit.model], data.folds == fit.fold
    rows = np.flatnonzero(data.trainable & ~held_out)
    context = Context(data.vectors, fit.seed, local_device(data.device), on_progress)
    try:
        weights = model.fit(fit.settings, data.pairs.take(rows), data.labels[rows], context)
        score = model.load(fit.settings, [weights], data.vectors, context.device)
        logits = score(data.pairs.take(np.flatnonzero(held_out)))[0]
        if not np.isfinite(logits).all():
            raise ModelError("training diverged: lower its learning_rate")
    except ModelError as error:
        raise FitError(f"{fit.model}: {error}.") from error
    on_progress(1)
    return weights | {"out_of_fold": logits}
