"""Groups from scored pairs, by average linkage: one wrong pair cannot chain two groups together."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, logit

from competition.models.interface import Array

NEIGHBOURS = 10  # candidates for each question
GROWTH_A_ROUND = 0.1  # the fraction of its size that a group may absorb besides its one best merge
SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


class Links(NamedTuple):
    first: Array
    second: Array
    logits: Array


def link_groups(
    count: int, links: Links, threshold_logit: float, vectors: Array | None, slope: float
) -> Array:
    """Number each of `count` items' group. Groups merge while their mean logit is high enough.

    Most pairs between two groups were never scored. With `vectors`, those are taken to be like
    the scored ones, less `slope` for each unit by which their cosine is lower. Without, a pair
    that would have been a candidate within one group, and is not, counts as no duplicate.
    """
    group = np.arange(count)
    first, second, logits = links
    sums = None if vectors is None else vectors.astype(np.float32)
    values = expit(logits) if sums is None else logits - slope * row_dots(sums, first, second)
    sizes = np.ones(count)
    while len(first):
        ends = np.sort([group[first], group[second]], axis=0)
        keys, link, counts = np.unique(
            ends[0] * count + ends[1], return_inverse=True, return_counts=True
        )
        a, b = np.divmod(keys, count)
        totals = np.bincount(link, values)
        if sums is None:
            expected = sizes[a] * sizes[b] * np.minimum(1, NEIGHBOURS / (sizes[a] + sizes[b] - 1))
            scores = logit(totals / np.maximum(counts, expected))
        else:
            scores = totals / counts + slope * row_dots(sums, a, b) / (sizes[a] * sizes[b])
        strong = np.flatnonzero(scores >= threshold_logit)
        # Ties are broken as if at random: taken in order, a chain would merge one link a round.
        ranked = strong[np.lexsort((keys[strong].astype(np.uint64) * SCRAMBLE, -scores[strong]))]
        kept, gone = _merges(a[ranked], b[ranked], sizes)
        np.add.at(sizes, kept, sizes[gone])
        if sums is not None:
            np.add.at(sums, kept, sums[gone])
        renamed = np.arange(count)
        renamed[gone] = kept
        group = renamed[group]
        # A group with no strong link is finished.
        alive = np.isin(ends, [a[strong], b[strong]]).all(axis=0) & (group[first] != group[second])
        first, second, values = first[alive], second[alive], values[alive]
    return group


def _merges(a: Array, b: Array, sizes: Array) -> tuple[Array, Array]:
    """Choose one round's merges among links between groups, given best first.

    Returns the groups that stay, and the groups that join them. Two groups merge when each is the
    other's best. When thousands of rows all prefer one group, that alone would take a round for
    each. So a large group also absorbs the groups whose best link points to it, as long as they are
    too few to change it.
    """
    places = np.arange(len(a))
    best = np.full(len(sizes), len(a))
    for side in (a, b):
        np.minimum.at(best, side, places)
    a_prefers, b_prefers = best[a] == places, best[b] == places
    mutual = a_prefers & b_prefers
    merged_into = np.full(len(sizes), -1)
    merged_into[a[mutual]] = merged_into[b[mutual]] = a[mutual]

    one_sided = a_prefers != b_prefers
    followers, leaders = np.where(a_prefers, [a, b], [b, a])[:, one_sided]
    growth = pd.Series(sizes[followers]).groupby(leaders).cumsum().to_numpy()
    taken = (merged_into[leaders] >= 0) & (growth <= GROWTH_A_ROUND * sizes[leaders])
    return np.append(a[mutual], merged_into[leaders[taken]]), np.append(b[mutual], followers[taken])


def row_dots(vectors: Array, first: Array, second: Array) -> Array:
    parts = np.array_split(np.arange(len(first)), len(first) // 20_000 + 1)  # bounds the memory
    return np.concatenate(
        [np.einsum("ij,ij->i", vectors[first[part]], vectors[second[part]]) for part in parts]
    )


def pair_f1(found: Array, true: Array) -> float:
    """F1 over all pairs of items, of being put in one group."""
    table = sparse.coo_array((np.ones(len(found)), (found, true))).tocsr()
    both, called, right = (
        (sizes * (sizes - 1)).sum() for sizes in (table.data, table.sum(axis=1), table.sum(axis=0))
    )
    return float(2 * both / max(called + right, 1))
