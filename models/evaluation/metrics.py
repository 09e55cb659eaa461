"""Probabilities from logits, and how good they are."""

from typing import Any

import numpy as np
from scipy.special import expit

from competition.models.interface import Array

CLIP = 1e-6  # one confident mistake must not cost an infinite loss
RARE = 0.1  # under this rate of duplicates, accuracy says little


def probability(logits: Array) -> Array:
    return np.asarray(expit(logits.astype(np.float64)).clip(CLIP, 1 - CLIP))


def row_losses(labels: Array, logits: Array) -> Array:
    predicted = probability(logits)
    return np.asarray(-np.log(np.where(labels == 1, predicted, 1 - predicted)))


def log_loss(labels: Array, logits: Array) -> float:
    return float(row_losses(labels, logits).mean())


def loss_change(labels: Array, old: Array, new: Array) -> tuple[float, float]:
    """The mean change in each row's loss, and its standard error. Pairing cancels most noise."""
    changes = row_losses(labels, new) - row_losses(labels, old)
    return float(changes.mean()), float(changes.std(ddof=1) / len(changes) ** 0.5)


def measure(labels: Array, logits: Array) -> dict[str, float | None]:
    """Accuracy and F1 are at a probability of 0.5. The last two need both classes."""
    from sklearn import metrics  # scoring does without it

    has_both = 0 < labels.sum() < len(labels)
    return {
        "log_loss": log_loss(labels, logits),
        "accuracy": float(((logits > 0) == labels).mean()),
        "f1": float(metrics.f1_score(labels, logits > 0, zero_division=0)),
        "auc": float(metrics.roc_auc_score(labels, logits)) if has_both else None,
        "average_precision": float(metrics.average_precision_score(labels, logits))
        if has_both
        else None,
    }


def second_measure(labels: Array) -> str:
    """Name the measure that a table shows beside the log loss."""
    return "average_precision" if labels.sum() < RARE * len(labels) else "accuracy"


def cross_validated(labels: Array, logits: Array, folds: Array) -> dict[str, Any]:
    """The measures of out-of-fold logits, and each fold's log loss."""
    by_fold = [log_loss(labels[folds == fold], logits[folds == fold]) for fold in np.unique(folds)]
    return {**measure(labels, logits), "fold_log_losses": by_fold}
