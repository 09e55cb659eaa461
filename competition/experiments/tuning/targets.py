"""What can be tuned: a base model, or a booster in one of the stacks."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from optuna import Trial

from competition.columns.base_models import FittedSource
from competition.experiments.stack_inputs import stack_data
from competition.features.arrays import Array
from competition.inputs import RunInputs
from competition.models.evaluation.metrics import row_losses
from competition.models.interface import StrictSettings
from competition.models.neural.network import TrainingSettings
from competition.models.registry import BASE_MODELS
from competition.models.stacking.boosters import BOOSTERS, MOST_ROUNDS
from competition.models.stacking.stack import assemble
from competition.runtime.compute import Compute
from competition.runtime.digests import digest
from competition.training.booster_fit import BoosterJob, fit_boosters
from competition.training.cross_validation import fold_data, fold_jobs
from competition.training.dataset import build_dataset
from competition.training.fold_fit import FoldData, fit_fold
from competition.training.recipe import Recipe

EARLY_SHARES = (1 / 9, 1 / 3)
ROWS_WORTH_EARLY_TRIES = 30_000
PAIRS_TO_JUDGE_A_BACKBONE = 20_000
TIMED_ROUNDS = 40


@dataclass(frozen=True)
class Target:
    section: str  # in the settings, such as `gru` or `final_stack.lightgbm`
    settings: StrictSettings
    search_space: Callable[[Trial], None]
    # Given settings, yields each held-out row's loss, one fold at a time.
    fold_losses: Callable[[Any], Generator[Array]]
    folds: int
    data_key: str
    backbone: str = ""  # a digest of the pretrained weights, if it has any
    # Given settings, yields the first fold's loss on each of the EARLY_SHARES of the rows.
    early_losses: Callable[[Any], Iterator[float]] = lambda settings: iter(())


def base_model_target(name: str, inputs: RunInputs, compute: Compute) -> Target:
    recipe = inputs.recipe
    with compute.stage("corpus and vectors"):
        dataset = build_dataset(inputs.train, inputs.train_only, recipe, compute)
    (model,) = (one for one in recipe.sources if isinstance(one, FittedSource) and one.name == name)
    every_row = fold_data(dataset, recipe, model)

    if every_row.backbone:  # transformers are slow, so validate on at most 20,000 pairs
        lots = np.random.default_rng(recipe.seed).permutation(len(dataset.labels))
        every_row = replace(every_row, predicted=lots < PAIRS_TO_JUDGE_A_BACKBONE)

    def sample(part: float) -> FoldData:
        trainable = every_row.trainable & _tuning_rows(recipe, every_row.labels, part)
        return replace(every_row, trainable=trainable)

    def losses(data: FoldData, folds: int, settings: StrictSettings) -> Generator[Array]:
        seeds = recipe.settings.seeds
        jobs = fold_jobs([replace(model, settings=settings)], data, recipe)[: folds * seeds]
        with closing(compute.map("base models", fit_fold, data, jobs, data.needs)) as fits:
            for fold in range(folds):
                logits = np.mean([next(fits)["held_out_logits"] for _ in range(seeds)], axis=0)
                rows = data.held_out_rows(fold)
                is_labelled = rows < dataset.labelled_count
                yield row_losses(data.labels[rows[is_labelled]], logits[is_labelled])

    def early_losses(settings: StrictSettings) -> Iterator[float]:
        is_network = isinstance(settings, TrainingSettings)
        if is_network and data.trainable.sum() >= ROWS_WORTH_EARLY_TRIES:
            for part in EARLY_SHARES:
                yield from (float(fold.mean()) for fold in losses(sample(part), 1, settings))

    data = sample(1)
    data_key = digest(vars(data.pairs), data.vectors, data.labels, data.folds, data.trainable)
    return Target(
        section=name,
        settings=model.settings,
        search_space=BASE_MODELS[name].module.search_space,
        fold_losses=partial(losses, data, len(data.fold_numbers)),
        folds=len(data.fold_numbers),
        data_key=data_key if data.barred is None else digest(data_key, data.barred),
        backbone=digest(data.backbone) if data.backbone else "",
        early_losses=early_losses,
    )


def booster_target(name: str, stack: str, inputs: RunInputs, compute: Compute) -> Target:
    recipe = inputs.recipe
    folds = inputs.recipe.settings.folds
    data = stack_data(stack, inputs, compute)
    if recipe.settings.tune_share < 1:
        data = replace(data, trainable=_tuning_rows(recipe, data.labels))

    def fold_losses(settings: StrictSettings) -> Generator[Array]:
        # One fold at a time, as a poor trial is pruned after its first.
        for fold in range(folds):
            (fit,) = fit_boosters(
                data, [BoosterJob(name, settings, fold, recipe.seed)], compute.here()
            )
            yield row_losses(data.labels[data.held_out_rows(fold)], fit["held_out_logits"])

    settings = getattr(getattr(recipe.settings, stack), name)
    key = digest(assemble(data.names, data.columns()))
    key = digest(
        key if data.trainable is True else digest(key, data.trainable), data.labels, data.folds
    )
    # A short fit shows how many rounds the time allows. The preset's own are always allowed.
    rows = data.training_set(0)
    short = settings.model_copy(update={"rounds": TIMED_ROUNDS})
    started = time.monotonic()
    BOOSTERS[name].fit(short, rows, None, recipe.seed, compute.booster_device)
    allowed = TIMED_ROUNDS * recipe.settings.tune_seconds / (time.monotonic() - started + 1e-3)
    most_rounds = max(settings.rounds, int(min(allowed, MOST_ROUNDS)))
    space = partial(BOOSTERS[name].search_space, most_rounds=most_rounds)
    return Target(f"{stack}.{name}", settings, space, fold_losses, folds, key)


def _tuning_rows(recipe: Recipe, labels: Array, part: float = 1) -> Array:
    """Return a mask of the rows that trials learn from: a `part` of each class's `tune_share`."""
    rng = np.random.default_rng(recipe.seed)
    chosen = np.zeros(len(labels), bool)
    for label in (0, 1):
        rows = rng.permutation(np.flatnonzero(labels == label))
        chosen[rows[: max(round(part * recipe.settings.tune_share * len(rows)), 50)]] = True
    return chosen
