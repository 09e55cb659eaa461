"""Precision and recall by threshold, and how sure each measure is."""

from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from competition.models.interface import Array

Z = 1.96  # for 95% intervals


class Estimate(NamedTuple):
    value: Array
    low: Array
    high: Array

    def __str__(self) -> str:
        value, low, high = self
        return "none called" if np.isnan(value) else f"{value:.4f} ({low:.4f} to {high:.4f})"


def precision_and_recall(
    labels: Array, probabilities: Array, thresholds: Array | float
) -> tuple[Estimate, Estimate]:
    """Of calling a pair a duplicate at or above each threshold. NaN where nothing is called."""
    called, right = (
        len(some) - np.searchsorted(np.sort(some), thresholds)
        for some in (probabilities, probabilities[labels == 1])
    )
    return _share(right, called), _share(right, np.full_like(right, labels.sum()))


def threshold_for(
    precision: float, labels: Array, probabilities: Array, decimals: int
) -> float | None:
    """The lowest threshold of that many decimals that reaches the precision, if any does."""
    thresholds = np.arange(10**decimals) / 10**decimals
    reached = precision_and_recall(labels, probabilities, thresholds)[0].value >= precision
    return float(thresholds[reached.argmax()]) if reached.any() else None


def mean_of(values: Array) -> Estimate:
    margin = Z * values.std(ddof=1) / len(values) ** 0.5
    return Estimate(values.mean(), values.mean() - margin, values.mean() + margin)


def auc(labels: Array, scores: Array) -> Estimate:
    """With DeLong's interval, from the share of the other class that each row ranks above."""
    ranks = rankdata(scores)
    sides = (labels == 1, labels == 0)
    above = [(ranks[side] - rankdata(scores[side])) / (~side).sum() for side in sides]
    value = above[0].mean()
    margin = Z * sum(one.var(ddof=1) / len(one) for one in above) ** 0.5
    return Estimate(value, np.maximum(value - margin, 0), np.minimum(value + margin, 1))


def _share(hits: Array, count: Array) -> Estimate:
    """With Wilson's interval."""
    total = np.where(count > 0, count, np.nan)
    centre = (hits + Z**2 / 2) / (total + Z**2)
    margin = Z * np.sqrt(hits * (total - hits) / total + Z**2 / 4) / (total + Z**2)
    return Estimate(hits / total, centre - margin, centre + margin)
