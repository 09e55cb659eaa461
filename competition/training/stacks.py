"""Cross-validates a stack, blends its boosters and refits them on all rows."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from competition.models.evaluation.metrics import log_loss
from competition.models.interface import Array
from competition.models.stacking.boosters import BOOSTERS
from competition.models.stacking.stack import MEMBERS, Stack, StackSettings, blend_weights
from competition.runtime.services import Services
from competition.runtime.terminal import progress
from competition.scoring.catalogue import Feature
from competition.training.booster_fit import BoosterFit, StackData, fit_booster
from competition.training.importance import importance_tables


class StackResult(NamedTuple):
    stack: Stack  # refitted on all rows
    fold_stacks: list[Stack]
    out_of_fold: Array
    booster_losses: dict[str, float]
    curves: dict[str, list[Array]]
    features: pd.DataFrame  # feature, family, meaning, gain, shap
    families: pd.DataFrame  # family, gain, shap, permuted


def fit_stack(
    data: StackData, features: list[Feature], settings: StackSettings, seed: int, services: Services
) -> StackResult:
    folds = range(int(data.folds.max()) + 1)
    # An encoder's similarities act smoothly, which trees are slow to learn from few rows.
    members = MEMBERS if any(feature.family == "encoder" for feature in features) else BOOSTERS
    fits: dict[str, list[BoosterFit]] = {booster: [] for booster in members}
    with progress("boosters", len(members) * (len(folds) + 1)) as advance:
        for fold in [*folds, None]:
            for booster, done in fits.items():
                own = getattr(settings, booster)
                done.append(
                    fit_booster(
                        data, booster, own, fold, seed, services.cache, services.booster_device
                    )
                )
                advance(1)

    labels = data.labels[: data.labelled_count]
    order = np.argsort(np.concatenate([*map(data.measured, folds)]))
    logits = {
        booster: np.concatenate([fit.out_of_fold for fit in done[:-1]])[order]
        for booster, done in fits.items()
    }
    weights = blend_weights(logits, labels)

    def stack(place: int) -> Stack:
        boosters = {name: MEMBERS[name](done[place].model.tobytes()) for name, done in fits.items()}
        return Stack(data.names, boosters, weights)

    fold_stacks = [*map(stack, folds)]
    return StackResult(
        stack(-1),
        fold_stacks,
        np.asarray(sum(weights[booster] * logits[booster] for booster in members)),
        {booster: log_loss(labels, values) for booster, values in logits.items()},
        {booster: [fit.curve for fit in fits[booster][:-1]] for booster in BOOSTERS},
        *importance_tables(data, features, fold_stacks, seed, services.cache),
    )
