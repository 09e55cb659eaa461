"""Checks predictions from elsewhere against a model of our own, with no test labels."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from competition.models.evaluation.metrics import log_loss
from competition.models.evaluation.thresholds import row_weights
from competition.models.interface import Array, Columns

MOST_ROWS = 100_000  # of each side; more would change no answer
PLAIN = 3.5  # standard errors
CLEARLY_FOLLOWS, UNRELATED = 0.3, 0.05  # correlations of a column's ranks with our probabilities
NOTICEABLE_SHIFT = 0.2
SUREST = 1e-3  # probabilities are clipped here, so that a few rows cannot decide a mean
# On Quora's pairs, honest members' divergence rose by up to 1.45 times.
MOST_RISE = 1.5
KINDS_OF_PAIR = {  # by our model's logit
    "all pairs": (-np.inf, np.inf),
    "the pairs that our model calls duplicates": (0, np.inf),
    "the pairs that our model calls different": (-np.inf, 0),
}
DRAWS, MOST_ROWS_DRAWN = 2000, 1000
TOO_GOOD = 0.55  # of our model's loss
SMALL_BOOSTER = {
    "objective": "binary",
    "num_iterations": 20,
    "learning_rate": 0.25,
    "num_leaves": 6,
    "min_data_in_leaf": 5,
    "min_data_in_bin": 1,
    "verbose": -1,
}


def fitted_in_sample(columns: Columns, labels: Array, out_of_fold: Array) -> list[str]:
    """If these columns alone give about half our model's loss, name them. Honest ones rarely do.

    Trees read them, so their scale does not matter, and ranks hide nothing.
    """
    import lightgbm

    labels, logits = _some(labels), _some(out_of_fold)
    halves = np.array_split(np.random.default_rng(0).permutation(len(labels)), 2)

    def halve_the_loss(names: list[str]) -> bool:
        inputs = np.column_stack([_some(columns[name]) for name in names])
        held_out = np.empty(len(labels))
        for learned, judged in (halves, halves[::-1]):
            rows = lightgbm.Dataset(inputs[learned], labels[learned])
            trees = lightgbm.train(SMALL_BOOSTER, rows)
            held_out[judged] = trees.predict(inputs[judged], raw_score=True)
        return log_loss(labels, held_out) < TOO_GOOD * log_loss(labels, logits)

    if not (columns and halve_the_loss(list(columns))):
        return []
    return [name for name in columns if halve_the_loss([name])] or list(columns)


class Divergence(NamedTuple):
    """The mean symmetric Kullback-Leibler divergence between a member's probability and ours."""

    kind_of_pair: str
    trained: float
    tested: float


class Reference:
    """Our model's logits: out of fold for the training rows, and for the test rows.

    Test pairs may have another rate of duplicates, which changes every statistic. So that rate is
    estimated first, and the training rows are weighted to it.
    """

    def __init__(self, labels: Array, out_of_fold: Array, test: Array) -> None:
        self.labels = _some(labels)
        self.out_of_fold = _some(out_of_fold).astype(np.float64)
        self.test = _some(test).astype(np.float64)

    @cached_property
    def weights(self) -> Array:
        """Weigh the training rows to the test rows' rate, as found by EM (Saerens et al., 2002)."""
        rate = training_rate = self.labels.mean()
        for _ in range(50):
            rate = expit(self.test + logit(rate) - logit(training_rate)).mean().clip(0.01, 0.99)
        return row_weights(self.labels, rate)

    def lost_relation(self, trained: Array, tested: Array) -> str | None:
        """Does any column follow our model on the training rows, and not on the test rows?"""
        sides = _ranks(_some(trained)), expit(self.out_of_fold)
        before = _correlation(*sides)
        expected = min(abs(before), _correlation(*sides, self.weights) * np.sign(before))
        after = _correlation(_ranks(_some(tested)), expit(self.test))
        remaining = after * np.sign(before)
        noise = len(self.test) ** -0.5
        error = (1 - expected**2) * (noise**2 + 1 / len(self.labels)) ** 0.5
        has_fallen = expected - remaining > PLAIN * error
        is_unrelated = remaining < min(UNRELATED + 2 * noise, expected / 2)
        if abs(before) < CLEARLY_FOLLOWS or not (has_fallen and is_unrelated):
            return None
        return (
            f"follows our model on the training pairs (a correlation of {before:.2f}), but "
            f"not on the test pairs ({after:.2f})"
        )

    def risen_divergence(self, trained: Array, tested: Array) -> Divergence | None:
        """Two files of one model's probabilities disagree with ours about equally.

        Each kind of pair is also looked at alone, as a fall on one can hide a rise on the other.
        """
        before = _divergences(_some(trained), expit(self.out_of_fold))
        after = _divergences(_some(tested), expit(self.test))
        for kind, (low, high) in KINDS_OF_PAIR.items():
            own, test = ((one > low) & (one <= high) for one in (self.out_of_fold, self.test))
            if own.any() and test.any():
                weights = self.weights[own] / self.weights[own].sum()
                usual, found = before[own] @ weights, after[test].mean()
                if found > MOST_RISE * usual and not _is_chance(after[test], before[own], weights):
                    return Divergence(kind, usual, found)
        return None

    def already_shifted(self, trained: Array, tested: Array, shift: float) -> bool:
        """Do its test logits lie about this far from where our model would expect them?"""
        before, after = (logit(_some(one).clip(SUREST, 1 - SUREST)) for one in (trained, tested))
        line = np.polyfit(self.out_of_fold, before, 1, w=self.weights**0.5)
        offsets = after - np.polyval(line, self.test)
        offset = offsets.mean() * np.sign(shift)
        is_plain = offset > PLAIN * offsets.std() / len(offsets) ** 0.5
        return bool(abs(shift) > NOTICEABLE_SHIFT and is_plain and offset > abs(shift) / 2)

    def follows_labels(self, trained: Array) -> float:
        """Return its rank correlation with the labels, in standard errors."""
        return _correlation(_ranks(_some(trained)), self.labels) * len(self.labels) ** 0.5

    def follows_on_test(self, tested: Array) -> bool:
        found = _correlation(_ranks(_some(tested)), expit(self.test))
        return found > max(CLEARLY_FOLLOWS, PLAIN * len(self.test) ** -0.5)


def _divergences(member: Array, ours: Array) -> Array:
    p, q = (one.clip(SUREST, 1 - SUREST) for one in (member, ours))
    return np.asarray((p - q) * (logit(p) - logit(q)))  # the sum of both directions


def _is_chance(tested: Array, trained: Array, weights: Array) -> bool:
    """Does a test file that is drawn from the training rows ever have so high a mean?

    Most rows diverge little and a few a lot, so a standard error would mislead on a short file.
    """
    shape = DRAWS, min(len(tested), MOST_ROWS_DRAWN)
    drawn = np.random.default_rng(0).choice(trained, shape, p=weights)
    return bool(drawn.mean(axis=1).max() >= tested.mean())


def _some(values: Array) -> Array:
    return values[:: len(values) // MOST_ROWS + 1]


def _ranks(values: Array) -> Array:
    """A missing value ranks in the middle."""
    ranks = pd.Series(values).rank()
    return np.asarray(ranks.fillna((ranks.count() + 1) / 2))


def _correlation(one: Array, other: Array, weights: Array | None = None) -> float:
    if not (np.ptp(one) and np.ptp(other)):
        return 0.0
    covariance = np.cov(one, other, aweights=weights)
    return float(covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]))
