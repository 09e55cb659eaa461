"""The one set of folds that every level shares."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from competition.models.compiled import compiled
from competition.models.interface import Array

MAX_GROUP_SHARE = 0.25  # of one fold's rows, or of its rows of either class


def stratified_folds(labels: Array, count: int, seed: int) -> Array:
    return _deal(np.arange(len(labels)), labels, count, seed)


def grouped_folds(first: Array, second: Array, labels: Array, count: int, seed: int) -> Array:
    """Stratified folds that keep pairs with a question in common together.

    A connected group too large to balance is split by each pair's busier question, and what
    is still too large goes row by row.
    """
    degree = np.bincount(np.concatenate([first, second]))
    links = sparse.coo_array((np.ones(len(first), bool), (first, second)), (len(degree),) * 2)
    groups = csgraph.connected_components(links, directed=False)[1][first].astype(np.int64)
    busier = np.where(degree[first] >= degree[second], first, second)
    for finer in (busier, np.arange(len(labels))):
        too_large: Any = (_class_shares(groups, labels) > MAX_GROUP_SHARE / count).any(axis=1)
        groups = np.where(too_large[groups], groups.max() + 1 + finer, groups)
    return _deal(groups, labels, count, seed)


def _class_shares(groups: Array, labels: Array) -> Array:
    """Each group's share of each class, [group, class]."""
    counts = np.bincount(2 * groups + labels, minlength=2 * (groups.max() + 1)).reshape(-1, 2)
    return np.asarray(counts / counts.sum(axis=0))


def _deal(groups: Array, labels: Array, count: int, seed: int) -> Array:
    shares = _class_shares(groups, labels)
    shuffled = np.random.default_rng(seed).permutation(len(shares))
    largest_first = shuffled[np.argsort(-np.bincount(groups)[shuffled], kind="stable")]
    return _fill_emptiest(shares, largest_first, count)[groups]


@compiled
def _fill_emptiest(shares: Array, order: Array, count: int) -> Array:
    folds, filled = np.empty(len(shares), np.int8), np.zeros((count, 2))
    for group in order:
        folds[group] = np.argmin(filled[:, 0] * shares[group, 0] + filled[:, 1] * shares[group, 1])
        filled[folds[group]] += shares[group]
    return folds
