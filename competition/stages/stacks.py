"""Cross-validates a stack, blends its boosters and refits them on all rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from competition.cache import Entry
from competition.catalogue import Feature
from competition.digests import code_digest, digest
from competition.run import Run
from competition.terminal import progress
from features.arrays import Array
from models.boosters import BOOSTERS, Booster, Rows
from models.importance import importance
from models.metrics import log_loss
from models.stack import Stack, StackSettings, blend_weights

ALL_ROWS = None  # in place of a fold: nothing is held out


@dataclass(frozen=True)
class StackData:
    features: list[Feature]
    # The inputs of all rows while a fold is held out. Only known features vary with the fold.
    inputs: Callable[[int | None], Array]
    key: str  # a digest of whatever the inputs are made from
    labels: Array
    folds: Array
    real: int  # later rows are easy pairs, which are learned from but never measured
    trainable: Array | bool = True

    def learning_from(self, rows: Array) -> "StackData":
        return replace(self, trainable=rows, key=digest(self.key, rows))

    def measured(self, fold: int) -> Array:
        return np.flatnonzero(self.folds[: self.real] == fold)


class StackResult(NamedTuple):
    stack: Stack
    out_of_fold: Array
    booster_losses: dict[str, float]
    curves: dict[str, list[Array]]
    features: pd.DataFrame  # feature, family, meaning, gain, shap
    families: pd.DataFrame  # family, gain, shap, permuted


def fit_stack(run: Run, name: str, data: StackData) -> StackResult:
    settings: StackSettings = getattr(run.settings, name)
    folds = range(run.settings.folds)
    fits: dict[str, list[Entry]] = {booster: [] for booster in BOOSTERS}
    with progress(name, len(BOOSTERS) * (len(folds) + 1)) as advance:
        for fold in [*folds, ALL_ROWS]:
            for booster, entries in fits.items():
                entries.append(fit_booster(run, data, booster, getattr(settings, booster), fold))
                advance(1)

    labels = data.labels[: data.real]
    order = np.argsort(np.concatenate([*map(data.measured, folds)]))
    logits = {
        booster: np.concatenate([entry["out_of_fold"] for entry in entries[:-1]])[order]
        for booster, entries in fits.items()
    }
    weights = blend_weights(logits, labels)

    stack = partial(fold_stack, run, name, data, weights)
    return StackResult(
        stack(ALL_ROWS),
        np.asarray(sum(weights[booster] * logits[booster] for booster in BOOSTERS)),
        {booster: log_loss(labels, values) for booster, values in logits.items()},
        {booster: [entry["curve"] for entry in entries[:-1]] for booster, entries in fits.items()},
        *_importance_tables(run, data, map(stack, folds)),
    )


def fold_stack(
    run: Run, name: str, data: StackData, weights: dict[str, float], fold: int | None
) -> Stack:
    """The stack that did not see `fold`, from the cache."""
    settings = getattr(run.settings, name)
    boosters = {}
    for booster in BOOSTERS:
        entry = fit_booster(run, data, booster, getattr(settings, booster), fold)
        boosters[booster] = _load(run, booster, entry)
    return Stack([feature.name for feature in data.features], boosters, weights)


def fit_booster(run: Run, data: StackData, booster: str, settings: Any, fold: int | None) -> Entry:
    seed = run.options.seed
    train = partial(BOOSTERS[booster].fit, settings, seed=seed, machine=run.machine)

    def fit() -> Entry:
        inputs, rows = data.inputs(fold), (data.folds != fold) & data.trainable
        if fold is None:
            return train(Rows(inputs, data.labels), None)
        held_out = Rows(inputs[data.measured(fold)], data.labels[data.measured(fold)])
        entry = train(Rows(inputs[rows], data.labels[rows]), held_out)
        return entry | {"out_of_fold": _load(run, booster, entry).logits(held_out.inputs)}

    key = digest(code_digest("models.boosters"), data.key, data.labels, data.folds, settings, seed)
    return run.cache.fetch(f"{booster}-{'all' if fold is None else f'fold{fold}'}-{key}", fit)


def _load(run: Run, name: str, entry: Entry) -> Booster:
    return BOOSTERS[name](entry["model"].tobytes(), run.machine.threads)


def _importance_tables(
    run: Run, data: StackData, fold_stacks: Iterator[Stack]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    features = pd.DataFrame(data.features, columns=["feature", "family", "meaning"])
    family_of_input, families = pd.factorize(features["family"])

    def measure(fold: int, stack: Stack) -> Entry:
        rows = data.measured(fold)
        held_out = Rows(data.inputs(fold)[rows], data.labels[rows])
        return importance(stack, held_out, family_of_input, run.options.seed)

    by_fold = []
    for fold, stack in enumerate(fold_stacks):
        models = [np.frombuffer(booster.model, np.uint8) for booster in stack.boosters.values()]
        key = digest(
            code_digest("models.importance"), data.key, family_of_input, models, stack.weights
        )
        by_fold.append(
            run.cache.fetch(f"importance-fold{fold}-{key}", partial(measure, fold, stack))
        )
    mean = {name: np.mean([entry[name] for entry in by_fold], axis=0) for name in by_fold[0]}
    by_family = {
        "family": families,
        "gain": np.bincount(family_of_input, mean["gain"]),
        "shap": mean["family_shap"],
        "permuted": mean["permuted"],
    }
    return (
        features.assign(gain=mean["gain"], shap=mean["shap"]).sort_values("shap", ascending=False),
        pd.DataFrame(by_family).sort_values("permuted", ascending=False),
    )
