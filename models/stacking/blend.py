"""Mixes several sets of logits: a stack's members, or whole runs."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from competition.models.interface import Array


def mixing_weights(logits: Array, labels: Array) -> Array:
    """Return the columns' weights, none negative and summing to 1, with the least log loss."""

    def loss_and_slope(weights: Array) -> tuple[float, Array]:
        mixed = logits @ weights
        loss = np.mean(np.logaddexp(0, mixed) - labels * mixed)
        return loss, (expit(mixed) - labels) @ logits / len(labels)

    count = logits.shape[1]
    whole = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
    start = np.full(count, 1 / count)
    bounds = [(0, 1)] * count
    return minimize(loss_and_slope, start, jac=True, bounds=bounds, constraints=whole, tol=1e-10).x


def held_out_blend(logits: Array, labels: Array, folds: Array) -> Array:
    """Mix each fold's rows by weights that were fitted on the other folds."""
    blended = np.empty(len(labels))
    for own in folds == np.unique(folds)[:, None]:
        blended[own] = logits[own] @ mixing_weights(logits[~own], labels[~own])
    return blended
