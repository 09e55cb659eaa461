"""Users differ in what they call the same. Their answers say where their threshold lies."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from competition.features.arrays import Array
from competition.search.links import ScoredLinks

CUTS = np.arange(-6, 6.01, 0.25)
FEWEST_ANSWERS = 10
BAND = 1.0  # a cut is judged by the links whose scores lie this far above it
SURE_ENOUGH = 0.75  # the share of those links that must be duplicates, for the cut to be lowered
# What is believed before any answer, and how firmly: the weights of a link's logit and closeness,
# and a constant. The constant is what differs most between users.
USUAL, SPREAD = np.array([0.5, 8.0, 0.0]), np.array([0.3, 5.0, 2.0])
USUAL_CLOSENESS = 0.8
DRAWS = 200


def supported_cut(
    answered: ScoredLinks,
    labels: Array,
    links: ScoredLinks,
    weights: dict[str, float],
    start: float,
) -> float:
    """Move the cut from `start` for as long as the answers give clear reason to.

    The answered pairs are no random sample: they were chosen for being close. So a regression
    learns the answer from the score and the closeness, and is then asked about the list's own
    links at each cut.
    """
    is_judged = ~answered.is_apart  # no threshold has a say in the others
    if is_judged.sum() < FEWEST_ANSWERS:
        return start
    draws = _plausible_weights(_inputs(answered)[is_judged], labels[is_judged])
    scores, inputs = links.scores(weights), _inputs(links)

    def duplicate_share(cut: float, quantile: float) -> float:
        rows = np.flatnonzero((scores >= cut) & (scores < cut + BAND) & ~links.is_apart)
        shares = expit(inputs[rows[:: len(rows) // 2000 + 1]] @ draws.T)
        return float(np.quantile(shares.mean(axis=0), quantile)) if len(rows) else np.nan

    cut = start
    for higher in CUTS[start < CUTS]:
        if not duplicate_share(cut, 0.9) < 0.5:
            break
        cut = higher
    if cut == start:
        for lower in CUTS[start > CUTS][::-1]:
            share = duplicate_share(lower, 0.1)
            if share < SURE_ENOUGH:
                break
            cut = cut if np.isnan(share) else lower
    return float(cut)


def _inputs(links: ScoredLinks) -> Array:
    closeness = links.closeness - USUAL_CLOSENESS * links.closeness.any()
    return np.column_stack([links.logits.clip(-10, 10), closeness, np.ones(len(closeness))])


def _plausible_weights(inputs: Array, labels: Array) -> Array:
    """Draw from Laplace's approximation to a Bayesian logistic regression."""

    def loss_and_slope(weights: Array) -> tuple[float, Array]:
        logits, away = inputs @ weights, (weights - USUAL) / SPREAD
        loss = np.sum(np.logaddexp(0, logits) - labels * logits) + away @ away / 2
        return loss, (expit(logits) - labels) @ inputs + away / SPREAD

    best = minimize(loss_and_slope, USUAL, jac=True).x
    chances = expit(inputs @ best)
    curvature = (inputs.T * chances * (1 - chances)) @ inputs + np.diag(SPREAD**-2)
    return np.random.default_rng(0).multivariate_normal(best, np.linalg.inv(curvature), DRAWS)
