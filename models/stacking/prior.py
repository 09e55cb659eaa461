"""Corrects logits for a test set whose rate of duplicates differs from the training set's."""

import numpy as np
from scipy.special import logit

from competition.models.evaluation.metrics import row_losses
from competition.models.interface import Array

KAGGLE_TEST_RATE = 0.1743
# Training and test rates, as the competition's fourth-placed team estimated them.
KAGGLE_STRATA = np.array(
    [
        (0.2335, 0.0574),  # no common neighbour, component under 3
        (0.1495, 0.0450),  # no common neighbour, larger component
        (0.6232, 0.4088),  # largest clique of 3
        (0.9726, 0.9650),  # larger clique
    ]
)


def shift(training_rate: float, test_rate: float) -> float:
    return float(logit(test_rate) - logit(training_rate))


def log_loss_at_rate(labels: Array, logits: Array, test_rate: float) -> float:
    """Return the corrected logits' loss, with the rows weighted to that rate of duplicates."""
    losses = row_losses(labels, logits + shift(float(labels.mean()), test_rate))
    on_duplicates, on_others = losses[labels == 1].mean(), losses[labels == 0].mean()
    return float(test_rate * on_duplicates + (1 - test_rate) * on_others)


def strata(clique: Array, component_size: Array) -> Array:
    """Each pair's row of `KAGGLE_STRATA`."""
    return np.select([clique > 3, clique == 3, component_size >= 3], [3, 2, 1], 0).astype(np.int8)


def kaggle_shifts(training_rate: float, pair_strata: Array) -> Array:
    """Halfway between the stratum's shift and the global one, where the winners did best."""
    by_stratum = logit(KAGGLE_STRATA[:, 1]) - logit(KAGGLE_STRATA[:, 0])
    return np.asarray((by_stratum[pair_strata] + shift(training_rate, KAGGLE_TEST_RATE)) / 2)
