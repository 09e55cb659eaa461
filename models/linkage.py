"""Groups from scored pairs, by average linkage: one wrong pair cannot chain two groups together."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from competition.models.interface import Array

NEIGHBOURS = 10  # candidates for each question


class Links(NamedTuple):
    first: Array
    second: Array
    logits: Array


def link_groups(count: int, links: Links, cut: float, vectors: Array | None, slope: float) -> Array:
    """Number each of `count` items' group. Groups merge while their mean logit reaches `cut`.

    Most pairs between two groups were never scored. With `vectors`, those are taken to be like
    the scored ones, less `slope` for each unit by which their cosine is lower. Without, a pair
    that would have been a candidate within one group, and is not, counts as no duplicate.
    """
    group, (first, second, logits) = np.arange(count), links
    sums = None if vectors is None else vectors.astype(np.float32)
    values = expit(logits) if sums is None else logits - slope * row_dots(sums, first, second)
    sizes = np.ones(count)
    while len(first):
        ends = np.sort([group[first], group[second]], axis=0)
        keys, link, counts = np.unique(ends[0] * count + ends[1], False, True, True)
        (a, b), totals = np.divmod(keys, count), np.bincount(link, values)
        if sums is None:
            expected = sizes[a] * sizes[b] * np.minimum(1, NEIGHBOURS / (sizes[a] + sizes[b] - 1))
            scores = logit(totals / np.maximum(counts, expected))
        else:
            scores = totals / counts + slope * row_dots(sums, a, b) / (sizes[a] * sizes[b])
        # Two groups merge when each is the other's best. Many do so in one round.
        strong = np.flatnonzero(scores >= cut)
        ranked = strong[np.argsort(-scores[strong], kind="stable")]
        best = np.full(count, len(ranked))
        for side in (a, b):
            np.minimum.at(best, side[ranked], np.arange(len(ranked)))
        places = np.arange(len(ranked))
        merging = ranked[(best[a[ranked]] == places) & (best[b[ranked]] == places)]
        kept, gone = a[merging], b[merging]
        sizes[kept] += sizes[gone]
        if sums is not None:
            sums[kept] += sums[gone]
        renamed = np.arange(count)
        renamed[gone] = kept
        group = renamed[group]
        # A group with no strong link is finished.
        alive = (best[ends] < len(ranked)).all(axis=0) & (group[first] != group[second])
        first, second, values = first[alive], second[alive], values[alive]
    return group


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
