"""Logistic regression on the words and bigrams that a pair shares, and those it does not."""

from typing import TYPE_CHECKING

import numpy as np
from pydantic import PositiveFloat
from scipy import sparse

from competition.models.compiled import compiled
from competition.models.interface import (
    Array,
    Context,
    Fitted,
    Scorer,
    StrictSettings,
    TokenisedPairs,
    Weights,
)

if TYPE_CHECKING:
    from optuna import Trial

BUCKETS = 1 << 23
MAX_TOKENS = 100
MAX_SWAPPED = 6  # more unshared stems on a side than this are no substitution
SHARED, ALONE, SWAP = 1, 2, 3


class Settings(StrictSettings):
    inverse_l2: PositiveFloat = 0.4
    substitutions: bool = True  # a third bag: pairs of stems, one from each question only


def fit(settings: Settings, pairs: TokenisedPairs, labels: Array, context: Context) -> Fitted:
    from sklearn.linear_model import LogisticRegression  # scoring does without it

    bags = _bags(pairs, settings)
    # A term seen once says nothing about other pairs. Bucket 0 keeps the matrix from being empty.
    buckets = np.union1d(np.flatnonzero(np.bincount(bags.indices) > 1), [0])
    regression = LogisticRegression(
        C=settings.inverse_l2, solver="liblinear", dual=True, tol=0.1, random_state=context.seed
    ).fit(bags[:, buckets], labels)
    weights = {
        "buckets": buckets.astype(np.int32),
        "coefficients": regression.coef_[0].astype(np.float32),
        "intercept": regression.intercept_.astype(np.float32),
    }
    return Fitted(weights, curve=np.empty(0))


def load(settings: Settings, fits: list[Weights], vectors: Array, device: str) -> Scorer:
    # Row 0 of `coefficients` is for the buckets that no fit uses.
    rows = np.zeros(BUCKETS, np.int32)
    rows[np.concatenate([weights["buckets"] for weights in fits])] = 1
    used = np.flatnonzero(rows)
    rows[used] = np.arange(1, len(used) + 1)
    coefficients = np.zeros((len(used) + 1, len(fits)), np.float32)
    for column, weights in enumerate(fits):
        coefficients[rows[weights["buckets"]], column] = weights["coefficients"]
    intercepts = np.concatenate([weights["intercept"] for weights in fits])

    def score(pairs: TokenisedPairs) -> Array:
        bags = _bags(pairs, settings)
        compact = sparse.csr_matrix(
            (bags.data, rows[bags.indices], bags.indptr), (len(pairs), len(coefficients))
        )
        return np.asarray(compact @ coefficients + intercepts).T

    return score


def search_space(trial: "Trial") -> None:
    trial.suggest_float("inverse_l2", 0.01, 10, log=True)
    trial.suggest_categorical("substitutions", [False, True])


def _bags(pairs: TokenisedPairs, settings: Settings) -> sparse.csr_matrix:
    buckets, values, offsets = _hashed_terms(
        pairs.word_stems, pairs.tokens, pairs.offsets, pairs.first, pairs.second,
        settings.substitutions,
    )  # fmt: skip
    return sparse.csr_matrix((values, buckets, offsets), (len(pairs), BUCKETS))


@compiled
def _hashed_terms(
    keys: Array, tokens: Array, offsets: Array, first: Array, second: Array, substitutions: bool
) -> tuple[Array, Array, Array]:
    lengths = np.minimum(np.diff(offsets), MAX_TOKENS)
    room = 2 * (lengths[first].sum() + lengths[second].sum()) + MAX_SWAPPED**2 * len(first)
    buckets, values = np.empty(room, np.int32), np.empty(room, np.float32)
    ends = np.zeros(len(first) + 1, np.int64)
    end = 0
    for pair in range(len(first)):
        a = keys[tokens[offsets[first[pair]] :][: lengths[first[pair]]]]
        b = keys[tokens[offsets[second[pair]] :][: lengths[second[pair]]]]
        shared, only_a, only_b = _split(a, b)
        shared_bigrams, bigrams_a, bigrams_b = _split(_mix(a[:-1], a[1:]), _mix(b[:-1], b[1:]))
        for bag, terms in (
            (SHARED, shared), (SHARED, shared_bigrams),
            (ALONE, only_a), (ALONE, only_b), (ALONE, bigrams_a), (ALONE, bigrams_b),
        ):  # fmt: skip
            for term in terms:
                buckets[end] = _bucket(term, bag)
                values[end] = 1
                end += 1
        if substitutions and max(len(only_a), len(only_b)) <= MAX_SWAPPED:
            for one in only_a:
                for other in only_b:
                    buckets[end] = _bucket(one + other, SWAP)
                    values[end] = 2 / (len(only_a) * len(only_b)) ** 0.25
                    end += 1
        ends[pair + 1] = end
    return buckets[:end], values[:end], ends


@compiled
def _split(a: Array, b: Array) -> tuple[Array, Array, Array]:
    """The distinct terms in both, in `a` only, and in `b` only."""
    groups = np.empty((3, len(a) + len(b)), np.uint64)
    sizes = np.zeros(3, np.int64)
    for side, (terms, others) in enumerate(((a, b), (b, a))):
        for i, term in enumerate(terms):
            shared = _holds(others, len(others), term)
            if not _holds(terms, i, term) and not (shared and side):
                group = 0 if shared else 1 + side
                groups[group, sizes[group]] = term
                sizes[group] += 1
    return groups[0, : sizes[0]], groups[1, : sizes[1]], groups[2, : sizes[2]]


@compiled
def _holds(terms: Array, count: int, term: np.uint64) -> bool:
    found = False
    for i in range(count):
        found |= terms[i] == term
    return found


@compiled
def _mix(left: Array, right: Array) -> Array:
    mixed: Array = left * np.uint64(0x9E3779B97F4A7C15) + right
    return mixed


@compiled
def _bucket(term: np.uint64, bag: int) -> int:
    scrambled = (term + np.uint64(bag)) * np.uint64(0xD6E8FEB86659FD93)
    return int((scrambled >> np.uint64(32)) % np.uint64(BUCKETS))
