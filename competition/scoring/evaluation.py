"""The `evaluate` verb: how good a saved model is on labelled pairs, and where to cut."""

from pathlib import Path

import numpy as np
from rich import box
from rich.table import Table

from competition.errors import InputError
from competition.models.evaluation import thresholds
from competition.models.evaluation.metrics import probability, row_losses
from competition.models.evaluation.thresholds import Estimate
from competition.reading.block import BLOCK_ROWS
from competition.reading.layout import Reading
from competition.reading.pairs import UNLABELLED, read_pairs
from competition.reading.sources import Source
from competition.runtime.terminal import progress, results, warn
from competition.scoring.model import Device, Model

THRESHOLDS = np.array([0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
DECIMALS = 4


def evaluate(
    path: Path, folder: Path, device: Device, precision: float | None, reading: Reading
) -> None:
    pairs = read_pairs(Source(path), reading, "labelled")
    if blank := (pairs.labels == UNLABELLED).sum():
        warn(f"{path}: left out {blank:,} pair(s) with no label.")
    pairs = pairs.take(np.flatnonzero(pairs.labels != UNLABELLED))
    labels = pairs.labels
    if np.bincount(labels, minlength=2).min() < 2:
        raise InputError(
            f"{path}: evaluating needs at least two pairs labelled 0 and two labelled 1. "
        )
    model, logits = Model.load(folder, device=device), np.empty(len(pairs))
    with progress("evaluate", len(pairs)) as advance:
        for start in range(0, len(pairs), BLOCK_ROWS):
            rows = slice(start, start + BLOCK_ROWS)
            logits[rows] = model._logits(pairs.question1[rows], pairs.question2[rows])
            advance(len(logits[rows]))

    print(f"{len(pairs):,} pairs, {labels.mean():.1%} duplicates. In brackets: 95% intervals.")
    print(f"Log loss {_shown(thresholds.mean_of(row_losses(labels, logits)))}")
    print(f"AUC      {_shown(thresholds.auc(labels, logits))}")
    probabilities = probability(logits)

    def measured(threshold: float) -> list[str]:
        return [
            *map(
                _shown, thresholds.precision_and_recall(labels, probabilities, np.array(threshold))
            )
        ]

    table = Table("threshold", "precision", "recall", box=box.SIMPLE_HEAD)
    for threshold in THRESHOLDS:
        table.add_row(f"{threshold:.2f}", *measured(threshold))
    results.print(table)
    if precision is not None:
        found = thresholds.threshold_for(precision, labels, probabilities, DECIMALS)
        if found is None:
            print(f"No threshold reaches a precision of {precision:g}.")
        else:
            reached, recall = measured(found)
            print(
                f"Threshold {found:.{DECIMALS}f} reaches a precision of {reached}, "
                f"at a recall of {recall}."
            )


def _shown(estimate: Estimate) -> str:
    value, low, high = estimate
    return "none called" if np.isnan(value) else f"{value:.4f} ({low:.4f} to {high:.4f})"
