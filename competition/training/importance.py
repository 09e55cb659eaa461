"""Each input's and each family's importance to a stack, averaged over its folds."""

import numpy as np
import pandas as pd

from competition.models.interface import Array, Columns
from competition.models.stacking.importance import importance
from competition.models.stacking.stack import Stack
from competition.runtime.compute import Compute
from competition.training.booster_fit import StackData


def importance_tables(
    data: StackData, fold_stacks: list[Stack], seed: int, compute: Compute
) -> tuple[pd.DataFrame, pd.DataFrame]:
    features = pd.DataFrame(data.features, columns=["feature", "family", "meaning"])
    family_of_input, families = pd.factorize(features["family"])

    by_fold = [
        compute.cached("importance", _on_fold, data, fold, stack, family_of_input, seed)
        for fold, stack in enumerate(fold_stacks)
    ]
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


def _on_fold(data: StackData, fold: int, stack: Stack, families: Array, seed: int) -> Columns:
    return importance(stack, data.held_out_set(fold), families, seed)
