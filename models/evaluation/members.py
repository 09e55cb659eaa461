"""Checks predictions from elsewhere against a model of our own, with no test labels.

Test pairs may have another rate of duplicates, which changes every statistic. So that rate is
estimated first, and the training rows are weighted to it. Each check returns its evidence in
words, or None.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from competition.models.evaluation.metrics import CLIP, log_loss, probability
from competition.models.interface import Array

MOST_ROWS = 100_000  # of each side; more would change no answer
PLAIN = 3.5  # standard errors
BY_CHANCE = 1e-4  # evidence is plain if it is less likely than this in an honest file
CLEARLY_FOLLOWS, UNRELATED = 0.3, 0.05  # correlations of a column's ranks with our probabilities
DIVIDED = 1.7  # the least factor between two scales; two folds would give 2
FAR_BETTER, FAR_LESS_CONFIDENT = 0.6, 2.0
NOTICEABLE_SHIFT = 0.2
KNOWS_MORE = 0.05  # the fraction of our model's squared error that a column explains
PLAIN_AT_EACH_END = 2.33  # standard errors; at both ends, that is as unlikely as BY_CHANCE
SAME_MEAN = 0.1  # standard deviations of the column


class _Ends(NamedTuple):
    """How a column moves from the training rows to those test rows that our model scores alike.

    Each array has the rows that our model calls different, and then those that it calls duplicates.
    """

    inwards: Array  # the mean's move towards the middle, in the column's standard deviations
    errors: Array
    explained: float  # the fraction of our model's squared error on the training rows


class Reference:
    """Our model's logits: out of fold for the training rows, and for the test rows."""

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
        return np.where(self.labels == 1, rate / training_rate, (1 - rate) / (1 - training_rate))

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

    def keeps_its_means(self, trained: Array, tested: Array) -> bool:
        """Averaging the folds' models narrows a column's spread, and leaves these as they were."""
        ends = self._ends(trained, tested)
        return bool(ends and (np.abs(ends.inwards) < SAME_MEAN).all())

    def pulled_by_labels(self, trained: Array, tested: Array) -> str | None:
        """Does it know more than our model, and fall back at both ends on the test rows?

        A fit pulls each training row towards its own label. Another rate of duplicates, or a shift
        to another prior, would move both ends the same way.
        """
        ends = self._ends(trained, tested)
        if not ends or ends.explained < KNOWS_MORE:
            return None
        if (ends.inwards > PLAIN_AT_EACH_END * ends.errors).all():
            return (
                "leans towards the training labels, and its test predictions fall back on both "
                "sides, so it was made in sample"
            )
        return None

    # The other checks take probabilities.

    def rounded(self, trained: Array, tested: Array) -> str | None:
        were_classes = np.isin(trained, (0, 1)).mean()
        if np.isin(tested, (0, 1)).all() and were_classes < 0.9 and len(tested) >= 5:
            return "holds only 0 and 1, and so classes in place of probabilities"
        return None

    def divided(self, trained: Array, tested: Array) -> str | None:
        """Where our model says duplicate, are the probabilities on a far smaller scale?"""
        likely = self.out_of_fold > 0
        before, weights = _some(trained)[likely], self.weights[likely]
        after = _some(tested)[self.test > 0]
        highest = tested.max()
        if highest > 0.5 or not (len(before) and len(after)):
            return None
        as_low = np.average(before <= highest, weights=weights)
        usual = np.quantile(before, 0.9, weights=weights, method="inverted_cdf")
        if as_low ** len(after) < BY_CHANCE and usual > DIVIDED * highest:
            return (
                f"never exceeds {highest:.2f}, where the out-of-fold file reaches "
                f"{trained.max():.2f}, as if it had been divided by the number of folds"
            )
        return None

    def in_sample(self, trained: Array, tested: Array) -> str | None:
        """Is it far better than our model on the training rows, and then far less confident?"""
        trained, tested = _some(trained), _some(tested)
        calibrated, before, after = self._calibrated(trained, tested)
        loss = log_loss(self.labels, logit(calibrated.clip(CLIP, 1 - CLIP)))
        if loss > FAR_BETTER * log_loss(self.labels, self.out_of_fold):
            return None
        # Harder test pairs would make our own model less confident too.
        _, own_before, own_after = self._calibrated(
            *map(probability, (self.out_of_fold, self.test))
        )
        allowed = FAR_LESS_CONFIDENT * max(own_after.mean() / max(own_before.mean(), CLIP), 1)
        noise = (after.var() / len(after) + allowed**2 * before.var() / len(before)) ** 0.5
        if after.mean() - allowed * before.mean() > PLAIN * noise:
            return (
                "separates the training labels far better than its test predictions could, so it "
                "was made in sample"
            )
        return None

    def already_shifted(self, trained: Array, tested: Array, shift: float) -> bool:
        """Do its test logits lie about this far from where our model would expect them?"""
        before, after = (logit(_some(one).clip(1e-3, 1 - 1e-3)) for one in (trained, tested))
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

    def _ends(self, trained: Array, tested: Array) -> _Ends | None:
        """Return None for a column that is constant or has gaps, or if an end has no rows."""
        from sklearn.isotonic import IsotonicRegression

        trained, tested = (_some(one).astype(np.float64) for one in (trained, tested))
        ends = [(side * self.out_of_fold > 0, side * self.test > 0) for side in (-1, 1)]
        is_usable = np.isfinite(trained).all() and np.isfinite(tested).all() and np.ptp(trained)
        if not (is_usable and all(rows.any() for end in ends for rows in end)):
            return None
        scale = np.copysign(trained.std(), _correlation(trained, self.out_of_fold))
        expected = IsotonicRegression(out_of_bounds="clip")
        expected.fit(self.out_of_fold, trained / scale, sample_weight=self.weights)
        before = trained / scale - expected.predict(self.out_of_fold)
        after = tested / scale - expected.predict(self.test)
        moves = np.array([after[test].mean() for _, test in ends])
        errors = [before[own].std() * (1 / own.sum() + 1 / test.sum()) ** 0.5 for own, test in ends]
        explained = _correlation(before, self.labels - expit(self.out_of_fold)) ** 2
        return _Ends(moves * [1, -1], np.array(errors), explained)

    def _calibrated(self, trained: Array, tested: Array) -> tuple[Array, Array, Array]:
        """Return the calibrated training values, and each side's uncertainty p * (1 - p)."""
        from sklearn.isotonic import IsotonicRegression

        curve = IsotonicRegression(out_of_bounds="clip").fit(trained, self.labels)
        before, after = curve.predict(trained), curve.predict(tested)
        return before, before * (1 - before), after * (1 - after)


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
