"""Decides which pairs merge: the model at a threshold, corrected by what a user's answers teach."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from competition.deduplication.links import APART_SCORE, ScoredLinks
from competition.features.arrays import Array
from competition.runtime.log import inform, warn
from competition.serving.model import Model

ONLY_COPIES = 6.0  # a threshold's logit above any score of the model for other languages
FEWEST_ANSWERS = 10
# Answers add a merge if the regression is confident that its chance is at least the first of
# these. They prevent one if it is confident that its chance is under the second.
CHANCE_TO_MERGE, CHANCE_TO_SEPARATE = 0.6, 0.5
CONFIDENT = 1.28  # standard deviations, for 90%
# What is believed before any answer, and how firmly: the weights of a pair's logit and closeness,
# and a constant. The constant is what differs most between users.
USUAL, SPREAD = np.array([0.5, 8.0, 0.0]), np.array([0.3, 5.0, 2.0])
USUAL_CLOSENESS = 0.8


class Regression(NamedTuple):
    """A Bayesian logistic regression of the answer on a pair's logit and closeness.

    The answered pairs are no random sample, as they were chosen for being close. So their plain
    rate of duplicates would say little about the other pairs.
    """

    weights: Array
    covariance: Array

    @classmethod
    def fit(cls, answered: ScoredLinks, labels: Array) -> "Regression":
        """By Laplace's approximation."""
        inputs = _inputs(answered)

        def loss_and_slope(weights: Array) -> tuple[float, Array]:
            logits = inputs @ weights
            away = (weights - USUAL) / SPREAD
            loss = np.sum(np.logaddexp(0, logits) - labels * logits) + away @ away / 2
            return loss, (expit(logits) - labels) @ inputs + away / SPREAD

        best = minimize(loss_and_slope, USUAL, jac=True).x
        chances = expit(inputs @ best)
        curvature = (inputs.T * chances * (1 - chances)) @ inputs + np.diag(SPREAD**-2)
        return cls(best, np.linalg.inv(curvature))

    def bounds(self, links: ScoredLinks) -> tuple[Array, Array]:
        """Return the lowest and the highest plausible logit of a 1 for each link."""
        inputs = _inputs(links)
        doubt = CONFIDENT * np.sqrt((inputs @ self.covariance * inputs).sum(axis=1))
        return inputs @ self.weights - doubt, inputs @ self.weights + doubt


def _inputs(links: ScoredLinks) -> Array:
    has_encoder = links.closeness.any()
    closeness = links.closeness - USUAL_CLOSENESS if has_encoder else links.closeness
    return np.column_stack([links.logits.clip(-10, 10), closeness, np.ones(len(closeness))])


@dataclass(frozen=True)
class Judge:
    weights: dict[str, float]  # of the model's grouping scale
    threshold_logit: float
    regression: Regression | None = None

    @classmethod
    def of(cls, model: Model, weights: dict[str, float], threshold: float | None) -> "Judge":
        if threshold is not None:
            return cls(weights, float(logit(threshold)))
        return cls(weights, ONLY_COPIES if model.origin.data == "multilingual" else 0.0)

    def taught_by(self, answered: ScoredLinks, labels: Array) -> "Judge":
        is_judged = ~answered.is_apart  # the regression has no say in the others
        if is_judged.sum() < FEWEST_ANSWERS:
            return self
        return replace(self, regression=Regression.fit(answered.take(is_judged), labels[is_judged]))

    def scores(self, links: ScoredLinks) -> Array:
        """Groups merge while the mean of these scores between them reaches the threshold."""
        return self._corrected(links.scores(self.weights), links)

    def accepts(self, links: ScoredLinks) -> Array:
        """May one question of each pair be dropped for the other?"""
        return (self._corrected(links.logits, links) >= self.threshold_logit) & ~links.is_apart

    def merges(self, links: ScoredLinks) -> Array:
        """Would each pair merge if it were alone in the list?"""
        return np.asarray(self.accepts(links) & (self.scores(links) >= self.threshold_logit))

    def announce(self, answers: int) -> None:
        if self.regression:
            inform(f"Your {answers:,} answers hold, and what they teach decides the other pairs.")
        elif self.threshold_logit == ONLY_COPIES:
            warn(
                "In this language the model's probabilities are only a rough guide, so it merges "
                f"only copies. Answer at least {FEWEST_ANSWERS} pairs with --review, or choose a "
                "--threshold."
            )
        elif answers:
            inform(f"Your {answers:,} answers hold, and the threshold decides the other pairs.")

    def _corrected(self, scores: Array, links: ScoredLinks) -> Array:
        """The model's score stands, unless the regression is confident of the opposite."""
        if not self.regression:
            return scores
        lowest, highest = self.regression.bounds(links)
        at_least = lowest - logit(CHANCE_TO_MERGE) + self.threshold_logit
        at_most = highest - logit(CHANCE_TO_SEPARATE) + self.threshold_logit
        return np.where(links.is_apart, APART_SCORE, scores.clip(at_least, at_most))
