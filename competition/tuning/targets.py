"""What can be tuned: a base model, or a booster in one of the stacks."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from optuna import Trial

from competition.errors import InputError
from competition.features.arrays import Array
from competition.kaggle.final_stack import final_inputs, score_text
from competition.kaggle.inputs import Inputs
from competition.kaggle.question_graph import QuestionGraph
from competition.models.evaluation.metrics import log_loss
from competition.models.interface import StrictSettings
from competition.models.neural.training import TrainingSettings
from competition.models.registry import BASE_MODELS
from competition.models.stacking.boosters import BOOSTERS, MOST_ROUNDS
from competition.runtime.digests import digest
from competition.runtime.services import Services
from competition.training.base_models import fit_in_order, fold_data, folds_of, plan_fits
from competition.training.booster_fit import StackData, fit_booster
from competition.training.fold_fit import FoldData
from competition.training.recipe import Recipe
from competition.training.text_model import text_inputs, train_text_model
from competition.training.training_set import training_set

EARLY_SHARES = (1 / 9, 1 / 3)
ROWS_WORTH_EARLY_TRIES = 30_000
TIMED_ROUNDS = 40


@dataclass(frozen=True)
class Target:
    section: str  # in the settings, such as `gru` or `final_stack.lightgbm`
    settings: StrictSettings
    search_space: Callable[[Trial], None]
    fold_losses: Callable[[Any], Generator[float]]  # given settings, one fold at a time
    folds: int
    data_key: str
    backbone: str = ""  # a digest of the pretrained weights, if it has any
    # Given settings, the first fold's loss after learning from a growing share of the rows.
    early_losses: Callable[[Any], Iterator[float]] = lambda settings: iter(())


def base_model_target(name: str, inputs: Inputs, services: Services) -> Target:
    recipe = inputs.recipe
    with services.stopwatch.stage("corpus and vectors"):
        training = training_set(inputs.train, recipe, services.cache)
    every, folds, seeds = fold_data(training), folds_of(recipe, name), recipe.settings.seeds

    backbone = recipe.backbones.get(name, {})

    def rows(part: float) -> FoldData:
        trainable = every.trainable & _share(recipe, every.labels, part)
        return replace(every, folds=every.folds % folds, trainable=trainable, backbone=backbone)

    def losses(data: FoldData, count: int, settings: StrictSettings) -> Generator[float]:
        fits = plan_fits(recipe, name, settings)[: count * seeds]
        with closing(fit_in_order(data, fits, services)) as results:
            for fold in range(count):
                logits = np.mean([next(results).out_of_fold for _ in range(seeds)], 0)
                labels = inputs.train.labels[data.folds[: training.labelled_count] == fold]
                yield log_loss(labels, logits[: len(labels)])

    def early_losses(settings: StrictSettings) -> Iterator[float]:
        if (
            isinstance(settings, TrainingSettings)
            and data.trainable.sum() >= ROWS_WORTH_EARLY_TRIES
        ):
            for part in EARLY_SHARES:
                yield from losses(rows(part), 1, settings)

    data, settings, space = (
        rows(1),
        getattr(recipe.settings, name),
        BASE_MODELS[name].module.search_space,
    )
    weights_key, fold_losses = digest(backbone) if backbone else "", partial(losses, data, folds)
    return Target(name, settings, space, fold_losses, folds, data.key, weights_key, early_losses)


def booster_target(name: str, stack: str, inputs: Inputs, services: Services) -> Target:
    recipe, folds = inputs.recipe, inputs.recipe.settings.folds
    data = stack_data(stack, inputs, services)
    if recipe.settings.tune_share < 1:
        data = data.learning_from(_share(recipe, data.labels))

    def fold_losses(settings: StrictSettings) -> Generator[float]:
        for fold in range(folds):
            fit = fit_booster(
                data, name, settings, fold, recipe.seed, services.cache, services.booster_device
            )
            yield log_loss(data.labels[data.measured(fold)], fit.out_of_fold)

    settings = getattr(getattr(recipe.settings, stack), name)
    key = digest(data.key, data.labels, data.folds)
    # A short fit shows how many rounds the time allows. The preset's own are always allowed.
    rows = data.rows(0, np.flatnonzero((data.folds != 0) & data.trainable))
    short, started = settings.model_copy(update={"rounds": TIMED_ROUNDS}), time.monotonic()
    BOOSTERS[name].fit(short, rows, None, recipe.seed, services.booster_device)
    allowed = TIMED_ROUNDS * recipe.settings.tune_seconds / (time.monotonic() - started + 1e-3)
    most_rounds = max(settings.rounds, int(min(allowed, MOST_ROUNDS)))
    space = partial(BOOSTERS[name].search_space, most_rounds=most_rounds)
    return Target(f"{stack}.{name}", settings, space, fold_losses, folds, key)


def stack_data(stack: str, inputs: Inputs, services: Services) -> StackData:
    """Run the pipeline's stages up to this stack."""
    train, test, recipe = inputs.train, inputs.test, inputs.recipe
    if stack == "text_stack":
        return text_inputs(train, recipe, services).data
    if test is None:
        raise InputError("The final stack needs test pairs. Pass --test, or --stack text.")
    text = train_text_model(train, recipe, services)
    logits = score_text(test, text, recipe.settings.chunk_rows, services)[1]["text_stack"]
    weights = text.stack.out_of_fold, logits
    graph = QuestionGraph(train, test, *weights) if recipe.settings.graph else None
    return final_inputs(text, logits, inputs.extra, graph, services.cache).data


def _share(recipe: Recipe, labels: Array, part: float = 1) -> Array:
    """The rows that trials learn from: a part of `tune_share` of each class, and never too few."""
    rng, chosen = np.random.default_rng(recipe.seed), np.zeros(len(labels), bool)
    for label in (0, 1):
        rows = rng.permutation(np.flatnonzero(labels == label))
        chosen[rows[: max(round(part * recipe.settings.tune_share * len(rows)), 50)]] = True
    return chosen
