"""Warns of a network that cannot see how pairs differ, or that has learned nothing."""

import numpy as np
import pandas as pd

from competition.columns.base_models import CrossEncoder, FittedSource
from competition.features.arrays import Array
from competition.models.base import transformer
from competition.models.interface import TokenisedPairs
from competition.models.neural.network import TrainingSettings
from competition.models.pretrained.backbone import load_tokenizer
from competition.runtime.log import warn
from competition.training.recipe import Recipe

PAIRS_CHECKED = 5000
MANY_CUT = 0.05
FEWEST_PAIRS = 10  # of a fold, to judge it by
LEAST_SPREAD = 0.01  # the standard deviation of its logits
SUREST_LOGIT = 7.0  # beyond this, logits that differ still give about the same probability


def warn_of_cut_pairs(pairs: TokenisedPairs, recipe: Recipe) -> None:
    """Behind a long opening that both questions have, `max_tokens` leaves two equal texts."""
    pairs = pairs.take(np.random.default_rng(0).permutation(len(pairs))[:PAIRS_CHECKED])
    for model in recipe.sources:
        if not (isinstance(model, FittedSource) and isinstance(model.settings, TrainingSettings)):
            continue
        limit = model.settings.max_tokens
        read = pairs
        if isinstance(model, CrossEncoder) and model.backbone:
            assert isinstance(model.settings, transformer.Settings)
            tokenizer = load_tokenizer(model.backbone.weights)
            read = transformer.in_word_pieces(pairs, tokenizer, model.settings)
        count = _count_equal_openings(read, limit)
        if count > MANY_CUT * len(pairs):
            warn(
                f"{model.name} cannot see how {count:,} of {len(pairs):,} pairs checked "
                f"({count / len(pairs):.0%}) differ, as it reads only each question's first "
                f"{limit} tokens. Raise {_section(model.name, recipe)}.max_tokens in --config, or "
                "cut the opening that the questions share."
            )


def _count_equal_openings(pairs: TokenisedPairs, limit: int) -> int:
    sides = np.array([pairs.first, pairs.second])
    are_long = (np.diff(pairs.offsets)[sides] >= limit).all(axis=0)
    starts = pairs.offsets[sides[:, are_long & (pairs.first != pairs.second)]]
    one, other = pairs.tokens[starts[..., None] + np.arange(limit)]
    return int((one == other).all(axis=1).sum())


def is_constant_in_a_fold(logits: Array, folds: Array) -> bool:
    clipped = pd.Series(logits).clip(-SUREST_LOGIT, SUREST_LOGIT)
    by_fold = clipped.groupby(folds).agg(["std", "size"])
    return bool((by_fold["std"][by_fold["size"] >= FEWEST_PAIRS] < LEAST_SPREAD).any())


def learned_nothing_warning(name: str, recipe: Recipe) -> str:
    section = _section(name, recipe)
    return (
        f"{name} learned nothing: within a fold it gives nearly every pair the same probability. "
        f"Try a lower {section}.learning_rate, or more steps, through {section}.epochs or a "
        "smaller batch_size."
    )


def _section(name: str, recipe: Recipe) -> str:
    return f"cross_encoders.{name}" if name in recipe.settings.cross_encoders else name
