"""The one set of folds that every level shares.

Pairs are put in *groups*, and each group goes to one fold. Questions come as hashes of their texts,
[2, pair], and a group is named by a hash too.
"""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph

from competition.models.compiled import compiled
from competition.models.interface import Array

# With this many pairs of each label, chance balances the folds, so the labels have no say in them.
FEWEST_PAIRS_UNSTRATIFIED = 2000
MAX_GROUP_SHARE = 0.25  # of one fold. A larger group of connected pairs is split
LARGE_GROUP_SHARE = 0.01  # of one fold. A larger group is too large to be placed by chance


def assign_folds(
    questions: Array, labels: Array, by_question: bool, count: int, seed: int
) -> Array:
    """Return each pair's fold. Copies of a pair, in either order, always share one.

    With `by_question`, so do pairs that have a question in common.
    """
    _, first_copies, pair_of_row = np.unique(
        pair_keys(questions), return_index=True, return_inverse=True
    )
    # From here on each pair stands once, as a duplicate if any of its copies says so.
    questions = np.sort(questions[:, first_copies], axis=0)
    labels = (np.bincount(pair_of_row, labels) > 0).astype(np.int64)
    is_stratified = np.bincount(labels, minlength=2).min() < FEWEST_PAIRS_UNSTRATIFIED
    strata = labels if is_stratified else np.zeros_like(labels)

    keys = _connected_groups(questions, strata, count) if by_question else pair_keys(questions)
    if is_stratified:
        groups = pd.factorize(keys[pair_of_row])[0][first_copies]  # in the order of the rows
        shuffled = np.random.default_rng(seed).permutation(groups.max() + 1)
        groups = np.argsort(shuffled)[groups]
        folds = _deal(_shares(groups, strata), np.bincount(groups), count)
    else:
        lots, groups = np.unique(shuffled_keys(keys, seed), return_inverse=True)
        folds = _draw(lots, np.bincount(groups), count)
    return np.asarray(folds[groups][pair_of_row])


def pair_keys(questions: Array) -> Array:
    """Hash each pair, the same in either order."""
    lower, higher = np.sort(questions, axis=0)
    return np.asarray(shuffled_keys(lower, 0) + higher)


def shuffled_keys(keys: Array, seed: int) -> Array:
    """Give each key a random number that depends on it and the seed alone, by SplitMix64."""
    mixed = keys + np.random.SeedSequence(seed).generate_state(1, np.uint64)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(mixed ^ (mixed >> np.uint64(31)))


def _connected_groups(questions: Array, strata: Array, count: int) -> Array:
    """Return a key for each pair's connected component.

    A component too large to balance is split by each pair's busier question, and what is still
    too large goes pair by pair.
    """
    hashes, nodes = np.unique(questions, return_inverse=True)
    first, second = nodes.reshape(2, -1)
    links = sparse.coo_array((np.ones(len(first), bool), (first, second)), (len(hashes),) * 2)
    components = csgraph.connected_components(links, directed=False)[1]
    lowest_nodes = np.unique(components, return_index=True)[1]
    keys = hashes[lowest_nodes][components[first]]

    degree = np.bincount(nodes.ravel())
    busier = hashes[np.where(degree[first] >= degree[second], first, second)]
    for finer_keys in (busier, pair_keys(questions)):
        groups = np.unique(keys, return_inverse=True)[1]
        is_too_large = _shares(groups, strata).max(axis=1) > MAX_GROUP_SHARE / count
        keys = np.where(is_too_large[groups], finer_keys, keys)
    return np.asarray(keys)


def _shares(groups: Array, strata: Array) -> Array:
    """Return each group's fraction of each stratum's pairs, [group, stratum]."""
    counts = np.bincount(2 * groups + strata, minlength=2 * (groups.max() + 1)).reshape(-1, 2)
    return np.asarray(counts / counts.sum(axis=0).clip(min=1))


def _draw(lots: Array, sizes: Array, count: int) -> Array:
    """Let each group's own lot choose its fold, so that a change elsewhere does not move it."""
    folds = (lots % np.uint64(count)).astype(np.int8)
    large = np.flatnonzero(sizes > max(LARGE_GROUP_SHARE * sizes.sum() / count, 1))
    folds[large] = _deal(sizes[large, None].astype(np.float64), sizes[large], count)
    return folds


@compiled
def _deal(shares: Array, sizes: Array, count: int) -> Array:
    """Give each group, largest first, to the fold that has least of the group's strata."""
    folds = np.empty(len(shares), np.int8)
    filled = np.zeros((count, shares.shape[1]))
    for group in np.argsort(-sizes, kind="mergesort"):
        folds[group] = np.argmin((filled * shares[group]).sum(axis=1))
        filled[folds[group]] += shares[group]
    return folds
