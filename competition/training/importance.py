"""Each input's and each family's importance to a stack, averaged over its folds."""

from functools import partial

import numpy as np
import pandas as pd

from competition.models.stacking.importance import importance
from competition.models.stacking.stack import Stack
from competition.runtime.cache import Cache, Entry
from competition.runtime.code_digests import code_digest
from competition.runtime.digests import digest
from competition.scoring.catalogue import Feature
from competition.training.booster_fit import StackData


def importance_tables(
    data: StackData, catalogue: list[Feature], fold_stacks: list[Stack], seed: int, cache: Cache
) -> tuple[pd.DataFrame, pd.DataFrame]:
    features = pd.DataFrame(catalogue, columns=["feature", "family", "meaning"])
    family_of_input, families = pd.factorize(features["family"])

    def measure(fold: int, stack: Stack) -> Entry:
        return importance(stack, data.rows(fold, data.measured(fold)), family_of_input, seed)

    common = digest(code_digest(__name__), data.key, data.code, family_of_input, seed)
    by_fold = [
        cache.fetch(
            f"importance-fold{fold}-{digest(common, stack.content)}", partial(measure, fold, stack)
        )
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
