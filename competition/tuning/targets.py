"""What can be tuned: a base model, or a booster in one of the stacks."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from optuna import Trial

from competition.digests import digest
from competition.pipeline import Pipeline
from competition.run import Run
from competition.stages.base_models import FoldData, fit_in_order, plan_fits
from competition.stages.stacks import fit_booster
from features.arrays import Array
from models.boosters import BOOSTERS
from models.interface import StrictSettings
from models.metrics import log_loss
from models.registry import BASE_MODELS


@dataclass(frozen=True)
class Target:
    section: str  # in the settings, such as `gru` or `final_stack.lightgbm`
    settings: StrictSettings
    search_space: Callable[[Trial], None]
    fold_losses: Callable[[Any], Generator[float]]  # given settings, one fold at a time
    folds: int
    data_key: str


def base_model_target(run: Run, name: str) -> Target:
    training = Pipeline(run).training
    data = FoldData.of(run, training)
    data = replace(data, trainable=data.trainable & _share(run, data.labels))

    def fold_losses(settings: StrictSettings) -> Generator[float]:
        with closing(fit_in_order(run, data, plan_fits(run, name, settings))) as entries:
            for fold in range(run.settings.folds):
                logits = np.mean(
                    [next(entries)["out_of_fold"] for _ in range(run.settings.seeds)], 0
                )
                labels = run.train.labels[data.folds[: training.real] == fold]
                yield log_loss(labels, logits[: len(labels)])

    return Target(
        name,
        getattr(run.settings, name),
        BASE_MODELS[name].search_space,
        fold_losses,
        run.settings.folds,
        data.key,
    )


def booster_target(run: Run, name: str, stack: str) -> Target:
    pipeline = Pipeline(run)
    data = pipeline.text_data if stack == "text_stack" else pipeline.final_inputs.for_training()
    if run.settings.tune_share < 1:
        data = data.learning_from(_share(run, data.labels))

    def fold_losses(settings: StrictSettings) -> Generator[float]:
        for fold in range(run.settings.folds):
            logits = fit_booster(run, data, name, settings, fold)["out_of_fold"]
            yield log_loss(data.labels[data.measured(fold)], logits)

    settings = getattr(getattr(run.settings, stack), name)
    key = digest(data.key, data.labels, data.folds)
    return Target(
        f"{stack}.{name}",
        settings,
        BOOSTERS[name].search_space,
        fold_losses,
        run.settings.folds,
        key,
    )


def _share(run: Run, labels: Array) -> Array:
    """The rows that trials learn from: `tune_share` of each class, and never too few."""
    rng, chosen = np.random.default_rng(run.options.seed), np.zeros(len(labels), bool)
    for label in (0, 1):
        rows = rng.permutation(np.flatnonzero(labels == label))
        chosen[rows[: max(round(run.settings.tune_share * len(rows)), 50)]] = True
    return chosen
