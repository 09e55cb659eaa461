"""The GRU paper's augmentation, drawn from the given pairs alone."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from competition.models.interface import Array, TokenisedPairs

MIN_JACCARD = 0.1
MAX_DRAWS = 50


def augment(pairs: TokenisedPairs, labels: Array, seed: int) -> tuple[TokenisedPairs, Array]:
    """Double the set: half look-alike negatives, a quarter each self pairs and reversals."""
    rng = np.random.default_rng(seed)
    quarter = len(pairs) // 4
    negatives = _random_negatives(pairs, 2 * quarter, rng)
    selves = rng.choice(np.concatenate([pairs.first, pairs.second]), quarter)
    reversals = np.resize(rng.permutation(np.flatnonzero(labels)), quarter)
    first = [pairs.first, negatives[0], selves, pairs.second[reversals]]
    second = [pairs.second, negatives[1], selves, pairs.first[reversals]]
    new_labels = np.repeat([0, 1], [negatives.shape[1], 2 * quarter])
    doubled = replace(pairs, first=np.concatenate(first), second=np.concatenate(second))
    return doubled, np.concatenate([labels, new_labels])


def _random_negatives(pairs: TokenisedPairs, count: int, rng: np.random.Generator) -> Array:
    """Questions from different rows that share some words. Fewer, if such pairs are scarce."""
    bags = sparse.csr_array(
        (np.ones(len(pairs.tokens), bool), pairs.tokens, pairs.offsets), copy=True
    )
    bags.sum_duplicates()
    sizes = np.diff(bags.indptr)
    found = np.empty((2, 0), pairs.first.dtype)
    for _ in range(MAX_DRAWS):
        if found.shape[1] >= count:
            break
        one, other = rng.integers(len(pairs), size=(2, 2 * count))
        a, b = pairs.first[one], pairs.second[other]
        shared = (bags[a] * bags[b]).sum(axis=1)
        keep = (shared > MIN_JACCARD * (sizes[a] + sizes[b] - shared)) & (one != other) & (a != b)
        found = np.hstack([found, [a[keep], b[keep]]])
    return found[:, :count]
