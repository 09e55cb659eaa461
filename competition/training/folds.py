"""The folds of the training pairs: the user's own, those of drawn pairs, or new ones."""

import numpy as np
import pyarrow as pa

from competition.errors import InputError
from competition.features.arrays import Array, hash_strings
from competition.features.sentences import canonical
from competition.models.evaluation.folds import assign_folds, count_parted, pair_keys
from competition.reading.pairs import PairTable
from competition.runtime.log import inform, warn
from competition.training.recipe import Recipe


def training_folds(train: PairTable, recipe: Recipe) -> Array:
    if train.folds is not None:
        folds = np.unique(train.folds, return_inverse=True)[1]
    else:
        sides = [train.question1, train.question2]
        by_question = recipe.fold_grouping == "questions"
        if by_question:
            inform("Pairs that share a question are kept in one fold.")
            sides = [recipe.preparation.cleaned(side) for side in sides]
        count, seed = recipe.settings.folds, recipe.settings.fold_seed
        folds = assign_folds(_question_keys(*sides), train.labels, by_question, count, seed)
    _require_usable(folds, train.labels, recipe.settings.folds)
    return folds


def warn_of_parted_copies(train: PairTable) -> None:
    """Check the folds that a user has given."""
    assert train.folds is not None
    pairs = pair_keys(_question_keys(train.question1, train.question2))
    if parted := count_parted(pairs, train.folds):
        warn(
            f"Your folds part the copies of {parted:,} pair(s). A model then learns the answer to "
            "a held-out pair, and the cross-validated loss is too good. Give a pair's copies, in "
            "either order, one fold, or leave fold= out of --columns."
        )


def _question_keys(question1: pa.Array, question2: pa.Array) -> Array:
    """The models hardly see case, spacing and closing punctuation, so those do not count."""
    return np.array([hash_strings(canonical(side)) for side in (question1, question2)])


def _require_usable(folds: Array, labels: Array, count: int) -> None:
    for fold in range(count):
        if not (folds == fold).any() or len(np.unique(labels[folds != fold])) < 2:
            raise InputError(
                f"The pairs cannot fill {count} folds, as one would be empty or hold every pair of "
                "one label. Copies of a pair share a fold. Add different pairs, or use other folds."
            )
