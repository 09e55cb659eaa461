"""Precision and recall by threshold, and each measure's confidence interval."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit
from scipy.stats import rankdata

from competition.models.interface import Array

Z = 1.96  # for 95% intervals
# A threshold's bound is wider, as it is the best of many, and new pairs have their own luck.
CAUTIOUS_Z = 2.33
TOO_FEW, NOT_REACHED = "too few pairs", "not reached"


class Estimate(NamedTuple):
    value: Array
    low: Array
    high: Array

    def __str__(self) -> str:
        value, low, high = self
        return "none called" if np.isnan(value) else f"{value:.4f} ({low:.4f} to {high:.4f})"


class Threshold(NamedTuple):
    value: float
    called: int  # pairs at or above it
    right: int  # the duplicates among those
    precision: Estimate
    recall: Estimate


def precision_and_recall(
    labels: Array, probabilities: Array, thresholds: Array | float, rate: float | None = None
) -> tuple[Estimate, Estimate]:
    """Of calling a pair a duplicate at or above each threshold. NaN where nothing is called.

    With a `rate`, the precision is that of traffic with this rate of duplicates.
    """
    called, right = _counts(labels, probabilities, thresholds)
    precision = _at_rate(_fraction(right, called), labels, rate)
    return precision, _fraction(right, np.full_like(right, labels.sum()))


def at_threshold(
    labels: Array, probabilities: Array, value: float, rate: float | None = None
) -> Threshold:
    called, right = _counts(labels, probabilities, value)
    estimates = precision_and_recall(labels, probabilities, value, rate)
    return Threshold(value, int(called), int(right), *estimates)


def threshold_for(
    precision: float, labels: Array, probabilities: Array, decimals: int, rate: float | None = None
) -> Threshold | str:
    """Return the lowest threshold that will reach the precision on new pairs, or why none will.

    The precision's lower confidence bound must reach it, as the lowest threshold that merely does
    so on these pairs falls short half the time.
    """

    def bound(right: Array, called: Array) -> Array:
        return _at_rate(_fraction(right, called, CAUTIOUS_Z), labels, rate).low

    thresholds = np.arange(10**decimals) / 10**decimals
    called, right = _counts(labels, probabilities, thresholds)
    holds = bound(right, called) >= precision
    if holds.any():
        return at_threshold(labels, probabilities, float(thresholds[holds.argmax()]), rate)
    is_reached = precision_and_recall(labels, probabilities, thresholds, rate)[0].value >= precision
    could_show_it = bound(labels.sum(), labels.sum()) >= precision
    return NOT_REACHED if could_show_it and not is_reached.any() else TOO_FEW


def _counts(labels: Array, probabilities: Array, thresholds: Array | float) -> tuple[Array, Array]:
    called, right = (
        len(some) - np.searchsorted(np.sort(some), thresholds)
        for some in (probabilities, probabilities[labels == 1])
    )
    return np.asarray(called), np.asarray(right)


def _at_rate(precision: Estimate, labels: Array, rate: float | None) -> Estimate:
    """Another rate of duplicates multiplies the precision's odds."""
    if rate is None:
        return precision
    shift = logit(rate) - logit(labels.mean())
    return Estimate(*(expit(logit(np.clip(one, 0, 1)) + shift) for one in precision))


def mean_of(values: Array) -> Estimate:
    margin = Z * values.std(ddof=1) / len(values) ** 0.5
    return Estimate(values.mean(), values.mean() - margin, values.mean() + margin)


def auc(labels: Array, scores: Array) -> Estimate:
    """With DeLong's interval, from the fraction of the other class that each row ranks above."""
    ranks = rankdata(scores)
    sides = (labels == 1, labels == 0)
    above = [(ranks[side] - rankdata(scores[side])) / (~side).sum() for side in sides]
    value = above[0].mean()
    margin = Z * sum(one.var(ddof=1) / len(one) for one in above) ** 0.5
    return Estimate(value, np.maximum(value - margin, 0), np.minimum(value + margin, 1))


def _fraction(hits: Array, count: Array, z: float = Z) -> Estimate:
    """With Wilson's interval."""
    total = np.where(count > 0, count, np.nan)
    centre = (hits + z**2 / 2) / (total + z**2)
    margin = z * np.sqrt(hits * (total - hits) / total + z**2 / 4) / (total + z**2)
    return Estimate(hits / total, centre - margin, centre + margin)
