"""Cross-validates a stack, blends its boosters, refits them on all rows and ranks its inputs."""

from typing import NamedTuple

import numpy as np

from competition.models.evaluation.metrics import log_loss
from competition.models.interface import Array
from competition.models.stacking.blend import mixing_weights
from competition.models.stacking.boosters import BOOSTERS
from competition.models.stacking.stack import MEMBERS, Stack, StackSettings
from competition.runtime.compute import Compute
from competition.training.booster_fit import BoosterFit, BoosterJob, StackData, fit_boosters
from competition.training.importance import Importance, measure_importance

LABELS_FOR_HALF_TRUST = 800


class TrainedStack(NamedTuple):
    data: StackData
    stack: Stack  # refitted on all rows
    fold_stacks: list[Stack]
    out_of_fold: Array
    booster_losses: dict[str, float]
    curves: dict[str, list[Array]]  # each booster's held-out loss by round, for each fold
    importance: Importance


def fit_stack(
    data: StackData, settings: StackSettings, seed: int, compute: Compute
) -> TrainedStack:
    # An encoder's similarities act smoothly, which trees are slow to learn from few rows.
    has_encoder = any(feature.family in ("encoder", "starter") for feature in data.features)
    members = MEMBERS if has_encoder else BOOSTERS

    # Fit each member on each fold, and on all rows.
    folds = [None, *data.fold_numbers]
    jobs = [
        BoosterJob(name, getattr(settings, name), fold, seed) for name in members for fold in folds
    ]
    fits: dict[int | None, dict[str, BoosterFit]] = {fold: {} for fold in folds}
    for job, fit in zip(jobs, fit_boosters(data, jobs, compute), strict=True):
        fits[job.fold][job.name] = fit

    # Collect the out-of-fold logits, and blend the members by them.
    out_of_fold = {
        name: np.empty(data.labelled_count, fit["held_out_logits"].dtype)
        for name, fit in fits[0].items()
    }
    for fold in data.fold_numbers:
        for name, fit in fits[fold].items():
            out_of_fold[name][data.held_out_rows(fold)] = fit["held_out_logits"]

    labels = data.labels[: data.labelled_count]
    weights = _member_weights(out_of_fold, labels, data)

    def stack(fold: int | None) -> Stack:
        models = {name: MEMBERS[name](fit["model"].tobytes()) for name, fit in fits[fold].items()}
        return Stack(data.names, models, weights)

    fold_stacks = [stack(fold) for fold in data.fold_numbers]
    return TrainedStack(
        data=data,
        stack=stack(None),
        fold_stacks=fold_stacks,
        out_of_fold=np.asarray(sum(weights[name] * out_of_fold[name] for name in members)),
        booster_losses={name: log_loss(labels, logits) for name, logits in out_of_fold.items()},
        curves={
            name: [fits[fold][name]["held_out_curve"] for fold in data.fold_numbers]
            for name in BOOSTERS
        },
        importance=measure_importance(data, fold_stacks, seed, compute),
    )


def _member_weights(logits: dict[str, Array], labels: Array, data: StackData) -> dict[str, float]:
    """With few labels, stay with the linear member, which has hardly moved from the starter."""
    weights = mixing_weights(np.column_stack(list(logits.values())), labels)
    if data.anchor is not None:
        trust = len(labels) ** 2 / (len(labels) ** 2 + LABELS_FOR_HALF_TRUST**2)
        weights = trust * weights + (1 - trust) * (np.array(list(logits)) == "linear")
    return dict(zip(logits, weights.round(3).tolist(), strict=True))
