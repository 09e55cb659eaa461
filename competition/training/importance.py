"""Which of a stack's inputs matter, and how they act, by each fold's stack on its held-out rows."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from competition.models.interface import Array, Columns
from competition.models.stacking.importance import importance
from competition.models.stacking.stack import Stack
from competition.runtime.compute import Compute
from competition.training.booster_fit import StackData

CONFIDENCE = 0.95  # one-sided, that a family's permuted figure is above zero


class Importance(NamedTuple):
    features: pd.DataFrame  # feature, family, meaning, gain, shap
    families: pd.DataFrame  # family, gain, shap, permuted, permuted_error, is_clear
    # The pairs that SHAP explains. Both tables have their rows as the index, and a column for each
    # input. A pair's effects add up from its base to its logit.
    values: pd.DataFrame
    effects: pd.DataFrame
    base: Array


def measure_importance(
    data: StackData, fold_stacks: list[Stack], seed: int, compute: Compute
) -> Importance:
    features = pd.DataFrame(data.features, columns=["feature", "family", "meaning"])
    family_of_input, family_names = pd.factorize(features["family"])
    by_fold = [
        compute.cached("importance", _on_fold, data, fold, stack, family_of_input, seed)
        for fold, stack in enumerate(fold_stacks)
    ]
    gain, permuted = (np.array([one[name] for one in by_fold]) for name in ("gain", "permuted"))
    rows, values, effects, base = (
        np.concatenate([one[name] for one in by_fold])
        for name in ("rows", "values", "effects", "base")
    )

    features = features.assign(
        gain=gain.mean(axis=0), shap=np.abs(effects).mean(axis=0, dtype=float)
    )
    members = family_of_input[:, None] == np.arange(len(family_names))  # [input, family]
    error = permuted.std(axis=0, ddof=1) / len(by_fold) ** 0.5
    families = pd.DataFrame(
        {
            "family": family_names,
            "gain": gain.mean(axis=0) @ members,
            "shap": np.abs(effects @ members).mean(axis=0, dtype=float),
            "permuted": permuted.mean(axis=0),
            "permuted_error": error,
            # Student's t, as there are only a few folds.
            "is_clear": permuted.mean(axis=0) > stdtrit(len(by_fold) - 1, CONFIDENCE) * error,
        }
    )
    return Importance(
        features.sort_values("shap", ascending=False),
        families.sort_values("permuted", ascending=False),
        pd.DataFrame(values, rows, data.names),
        pd.DataFrame(effects, rows, data.names),
        base,
    )


def _on_fold(data: StackData, fold: int, stack: Stack, families: Array, seed: int) -> Columns:
    found = importance(stack, data.held_out_set(fold), families, seed)
    return found | {"rows": data.held_out_rows(fold)[found["rows"]]}
