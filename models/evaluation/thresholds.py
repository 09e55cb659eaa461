"""Precision and recall by threshold, and each measure's confidence interval."""

from typing import Generic, Literal, NamedTuple, TypeVar

import numpy as np
from scipy.special import expit, logit
from scipy.stats import rankdata

from competition.models.interface import Array

Z = 1.96  # for 95% intervals
# A threshold's bound is wider, as it is the best of many, and new pairs have their own luck.
CAUTIOUS_Z = 2.33
# The best precision is sought among thresholds that find this many duplicates, or a tenth of them.
ENOUGH_DUPLICATES = 20

Value = TypeVar("Value", bound=float | Array)


class Estimate(NamedTuple, Generic[Value]):
    """A measure with its 95% confidence interval."""

    value: Value
    low: Value
    high: Value

    def as_floats(self) -> "Estimate[float]":
        return Estimate(float(self.value), float(self.low), float(self.high))

    def __str__(self) -> str:
        value, low, high = self
        return "none called" if np.isnan(value) else f"{value:.4f} ({low:.4f} to {high:.4f})"


class Threshold(NamedTuple):
    value: float
    called: int  # pairs at or above it
    right: int  # the duplicates among those
    precision: Estimate[float]
    recall: Estimate[float]


class Choice(NamedTuple):
    """The threshold for a precision. With a `shortfall` there is none, and this is the best."""

    threshold: Threshold
    shortfall: Literal["too few pairs", "not reached"] | None


def precision_and_recall(
    labels: Array, probabilities: Array, thresholds: Array | float, rate: float | None = None
) -> tuple[Estimate[Array], Estimate[Array]]:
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
    return Threshold(value, int(called), int(right), *(one.as_floats() for one in estimates))


def threshold_for(
    precision: float, labels: Array, probabilities: Array, decimals: int, rate: float | None = None
) -> Choice:
    """Return the lowest threshold that will reach the precision on new pairs.

    The precision's lower confidence bound must reach it, as the lowest threshold that merely does
    so on these pairs falls short half the time.
    """
    thresholds = np.arange(10**decimals) / 10**decimals
    called, right = _counts(labels, probabilities, thresholds)
    found = _at_rate(_fraction(right, called, CAUTIOUS_Z), labels, rate)
    holds = found.low >= precision
    if holds.any():
        value = float(thresholds[holds.argmax()])
        return Choice(at_threshold(labels, probabilities, value, rate), None)

    # The very highest thresholds call so few pairs that any model may get them all right.
    has_enough = right >= min(ENOUGH_DUPLICATES, labels.sum() / 10)
    value = float(thresholds[np.where(has_enough, found.value, -1).argmax()])
    best = at_threshold(labels, probabilities, value, rate)
    return Choice(best, "too few pairs" if best.precision.value >= precision else "not reached")


def _counts(labels: Array, probabilities: Array, thresholds: Array | float) -> tuple[Array, Array]:
    called, right = (
        len(some) - np.searchsorted(np.sort(some), thresholds)
        for some in (probabilities, probabilities[labels == 1])
    )
    return np.asarray(called), np.asarray(right)


def _at_rate(precision: Estimate[Array], labels: Array, rate: float | None) -> Estimate[Array]:
    """Another rate of duplicates multiplies the precision's odds."""
    if rate is None:
        return precision
    shift = logit(rate) - logit(labels.mean())
    return Estimate(*(expit(logit(np.clip(one, 0, 1)) + shift) for one in precision))


def row_weights(labels: Array, rate: float | None) -> Array:
    """Return weights with a mean of 1, under which the rows have this rate of duplicates."""
    if rate is None:
        return np.ones(len(labels))
    return np.where(labels == 1, rate / labels.mean(), (1 - rate) / (1 - labels.mean()))


def mean_of(values: Array, weights: Array) -> Estimate[float]:
    mean = np.average(values, weights=weights)
    margin = Z * (weights * (values - mean)).std(ddof=1) / len(values) ** 0.5
    return Estimate(mean, mean - margin, mean + margin).as_floats()


def auc(labels: Array, scores: Array) -> Estimate[float]:
    """With DeLong's interval, from the fraction of the other class that each row ranks above."""
    ranks = rankdata(scores)
    sides = (labels == 1, labels == 0)
    above = [(ranks[side] - rankdata(scores[side])) / (~side).sum() for side in sides]
    value = above[0].mean()
    margin = Z * sum(one.var(ddof=1) / len(one) for one in above) ** 0.5
    return Estimate(value, max(value - margin, 0), min(value + margin, 1)).as_floats()


def _fraction(hits: Array, count: Array, z: float = Z) -> Estimate[Array]:
    """With Wilson's interval."""
    total = np.where(count > 0, count, np.nan)
    centre = (hits + z**2 / 2) / (total + z**2)
    margin = z * np.sqrt(hits * (total - hits) / total + z**2 / 4) / (total + z**2)
    return Estimate(hits / total, centre - margin, centre + margin)
