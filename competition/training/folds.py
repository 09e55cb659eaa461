"""The folds of the training pairs: the user's own, those of drawn pairs, or new ones."""

import numpy as np
import pyarrow as pa

from competition.cleaning.sentences import canonical
from competition.errors import InputError
from competition.features.arrays import Array, hash_strings
from competition.models.evaluation.fold_checks import count_split
from competition.models.evaluation.folds import assign_folds, pair_keys
from competition.reading.pairs import PairTable
from competition.runtime.log import inform, warn
from competition.training.recipe import Recipe

MOST_FOLDS = 50


def training_folds(train: PairTable, recipe: Recipe) -> Array:
    if train.folds is not None:
        folds = np.unique(train.folds, return_inverse=True)[1]
    else:
        sides = [train.question1, train.question2]
        by_question = recipe.settings.fold_grouping == "questions"
        if by_question:
            inform("Pairs that share a question are kept in one fold.")
            sides = [recipe.preparation.cleaned(side) for side in sides]
        count = recipe.settings.folds
        seed = recipe.settings.fold_seed
        folds = assign_folds(question_keys(*sides), train.labels, by_question, count, seed)
    _require_usable(folds, train.labels, recipe.settings.folds)
    return folds


def check_own_folds(train: PairTable, source: object) -> int:
    """Check the user's folds, if any, and return the number of pairs whose copies they split."""
    if train.folds is None:
        return 0
    count = len(np.unique(train.folds))
    if not 2 <= count <= MOST_FOLDS:
        raise InputError(
            f"{source}: the fold column has {count:,} different value(s), and must have from 2 to "
            f"{MOST_FOLDS}."
        )
    pairs = pair_keys(question_keys(train.question1, train.question2))
    if split := count_split(pairs, train.folds):
        warn(
            f"Your folds put copies of {split:,} pair(s) in different folds, so a model learns the "
            "answer to a held-out pair. Give a pair's copies, in either order, one fold."
        )
    return split


def require_enough_pairs(train: PairTable, folds: int, source: object) -> None:
    counts = np.bincount(train.labels, minlength=2)
    if len(train) < 4 * folds:
        raise InputError(
            f"{source}: too few rows. {folds} folds need at least {4 * folds} pairs, and it has "
            f"{len(train)}."
        )
    if not counts.all():
        raise InputError(
            f"{source}: one class only, as every label is {counts.argmax()}. Training needs both "
            "0 and 1."
        )
    if counts.min() < folds:
        raise InputError(
            f"{source}: too few rows labelled {counts.argmin()}. {folds} folds need at least "
            f"{folds}, and it has {counts.min()}."
        )


def question_keys(question1: pa.Array, question2: pa.Array) -> Array:
    """The models hardly see case, spacing and closing punctuation, so those do not count."""
    return np.array([hash_strings(canonical(side)) for side in (question1, question2)])


def _require_usable(folds: Array, labels: Array, count: int) -> None:
    for fold in range(count):
        if not (folds == fold).any() or len(np.unique(labels[folds != fold])) < 2:
            raise InputError(
                f"The pairs cannot fill {count} folds, as one would be empty or hold every pair of "
                "one label. Copies of a pair share a fold. Add different pairs, or use other folds."
            )
