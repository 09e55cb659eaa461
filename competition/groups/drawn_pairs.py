"""Labelled pairs from groups of questions, like the pairs that search will meet.

Both questions of a pair lie in one fold, so a held-out pair's questions are new to the models.
"""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from competition.errors import InputError
from competition.features.arrays import Array
from competition.reading.block import TEXT
from competition.reading.groups import MIN_FOLD_MEMBERS, DrawnPairs, Grouped
from competition.runtime.compute import Compute
from competition.runtime.log import inform
from competition.search.bm25 import Bm25
from competition.search.candidates import Retrievers
from competition.search.dense import Dense
from competition.serving.search_profile import USUAL_WEIGHTS
from competition.training.recipe import Recipe

# Fewer candidates from each retriever than search takes, as a fold holds a fifth of the questions.
CANDIDATES = 12
# Each question is paired with this many of its nearest candidates, and of random others.
NEAREST, FURTHER = 2, 2
GROUPS_FOR_EACH_WHOLE = 7  # one in this many large groups also stays whole


def draw_pairs(grouped: Grouped, source: object, recipe: Recipe, compute: Compute) -> DrawnPairs:
    questions = grouped.questions
    groups = grouped.groups
    count = recipe.settings.folds
    rng = np.random.default_rng(recipe.settings.fold_seed)
    folds = _question_folds(groups, count, rng)
    cleaned = recipe.preparation.cleaned(questions)
    retriever = recipe.retriever
    every = retriever and Dense.of(retriever, cleaned, compute.device, compute.cache)
    drawn = []
    for fold in np.unique(folds):
        rows = np.flatnonzero(folds == fold)
        dense = every and every.with_vectors(every.vectors[rows])
        drawn.append(rows[_within_fold(cleaned.take(rows), groups[rows], dense, rng)])
    first, second = np.unique(np.sort(np.hstack(drawn), axis=0), axis=1)
    # Pairs of one group go side by side, so that an encoder meets the same questions together.
    order = np.lexsort((groups[first], folds[first]))
    first, second = (side[order][(first != second)[order]] for side in (first, second))
    labels = (groups[first] == groups[second]).astype(np.int8)
    inform(f"Drew {len(first):,} pairs from {len(questions):,} questions.")
    if len(np.unique(2 * folds[first] + labels)) < 2 * count:
        raise InputError(
            f"{source}: too few questions for each of {count} folds to hold duplicates and others. "
            "Add groups, or lower `folds`."
        )
    numbers = [pa.array(side).cast(TEXT) for side in (first, second)]
    return DrawnPairs(
        ids=pc.binary_join_element_wise(*numbers, pa.scalar("-", TEXT)),
        question1=questions.take(first),
        question2=questions.take(second),
        labels=labels,
        folds=folds[first],
        grouped=grouped,
        question_folds=folds,
    )


def _question_folds(groups: Array, count: int, rng: np.random.Generator) -> Array:
    sizes = np.bincount(groups)
    shuffled = rng.permutation(len(groups))
    rank = np.empty_like(groups)
    rank[shuffled] = pd.Series(groups[shuffled]).groupby(groups[shuffled]).cumcount()
    start = np.argsort(np.lexsort((rng.random(len(sizes)), -sizes)))  # deals the largest first
    is_spread = sizes >= MIN_FOLD_MEMBERS * count
    # Most real questions belong to no known group, so each fold also gets groups of its own.
    spare = rng.permutation(np.flatnonzero(is_spread))[: is_spread.sum() // GROUPS_FOR_EACH_WHOLE]
    is_spread[spare] = False
    start[spare] = np.arange(len(spare))
    return ((start[groups] + rank * is_spread[groups]) % count).astype(np.int8)


def _within_fold(
    questions: pa.Array, groups: Array, dense: Dense | None, rng: np.random.Generator
) -> Array:
    """Return pairs as [2, pair]: near neighbours, hard pairs of each label, and random pairs."""
    own = np.arange(len(questions))
    found = Retrievers(Bm25.build(questions), dense).find(
        questions, CANDIDATES, dense.vectors if dense else None, own_rows=own
    )
    order = found.ranked(USUAL_WEIGHTS["dense" if dense else "bm25"])
    rows, usable = (np.take_along_axis(one, order, axis=1) for one in (found.rows, found.supported))

    def first_few(mask: Array, count: int) -> Array:
        return mask & (mask.cumsum(axis=1) <= count)

    lots = np.where(usable, rng.random(rows.shape), 1).argsort(axis=1).argsort(axis=1)
    different = usable & (groups[rows] != groups[:, None])
    chosen = first_few(usable, NEAREST) | (usable & (lots < FURTHER)) | first_few(different, 1)

    by_group = np.lexsort((rng.random(len(own)), groups))
    same = groups[by_group[:-1]] == groups[by_group[1:]]
    strangers = rng.integers(len(own), size=(2, len(own) // 3 + 1))
    boundary = np.flatnonzero(~same)[:1]  # so that even a tiny fold has a pair that differs
    same[boundary] = True
    look_alikes = [np.nonzero(chosen)[0], rows[chosen]]
    return np.hstack([look_alikes, [by_group[:-1][same], by_group[1:][same]], strangers])
