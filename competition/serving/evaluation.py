"""`evaluate`: measures a saved model on labelled pairs that are new to it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from competition.errors import InputError
from competition.features.arrays import Array
from competition.models.evaluation.metrics import probability, row_losses
from competition.models.evaluation.thresholds import (
    Choice,
    Estimate,
    Threshold,
    at_threshold,
    auc,
    mean_of,
    row_weights,
    threshold_for,
)
from competition.reading.input_files import InputFile
from competition.reading.labels import UNLABELLED
from competition.reading.layout import ColumnNames, Reading, parse_columns
from competition.reading.memory import Frame
from competition.reading.pairs import stream_pairs
from competition.reading.questions import table_source
from competition.runtime.log import warn
from competition.serving.bulk import scored_blocks
from competition.serving.choice import ModelChoice, choose_model
from competition.serving.model import Model
from competition.serving.origin import is_seen

THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
DECIMALS = 4  # of a threshold that is chosen


@dataclass(frozen=True)
class Evaluation:
    """With a `prior`, the log loss and every precision are those at that rate of duplicates."""

    pairs: int
    duplicates: int
    prior: float | None
    log_loss: Estimate[float]
    auc: Estimate[float]
    average_precision: float
    thresholds: list[Threshold]
    at_threshold: Threshold | None  # if a `threshold` was given
    for_precision: Choice | None  # if a `precision` was

    def to_dict(self) -> dict[str, Any]:
        """Return plain values for JSON. A precision is None where no pair is called."""
        return {name: _plain(value) for name, value in vars(self).items()}


def _plain(value: Any) -> Any:
    if isinstance(value, Estimate | Threshold | Choice):
        return {name: _plain(part) for name, part in value._asdict().items()}
    if isinstance(value, list):
        return [_plain(part) for part in value]
    return None if isinstance(value, float) and math.isnan(value) else value


def evaluate(
    pairs: Any,
    *,
    model: ModelChoice = None,
    precision: float | None = None,
    threshold: float | None = None,
    prior: float | None = None,
    columns: ColumnNames = None,
    encoding: str = "utf-8",
) -> Evaluation:
    """Measure a model on labelled pairs. Those that it has trained on are left out.

    Args:
        pairs: A file or a table of labelled pairs, or tuples of two texts and a label.
        model: A `Model`, its folder, or "starter". By default your latest model, else the starter.
        precision: Find the lowest threshold that will reach this precision on new pairs.
        threshold: Measure this threshold.
        prior: The rate of duplicates among your real pairs, if it is not the training rate.
        columns: Unusual column names, such as `{"question1": "ticket", "label": "same"}`.
        encoding: The encoding of a text file.

    Example:
        >>> result = evaluate("labelled.csv", model="my-model", precision=0.95)
        >>> result.log_loss.value, result.for_precision.threshold.value
    """
    reading = Reading(encoding, parse_columns(columns))
    source = table_source(pairs, reading)
    return evaluate_source(source, reading, choose_model(model), precision, threshold, prior)


def evaluate_source(
    source: InputFile | Frame,
    reading: Reading,
    model: Model,
    precision: float | None,
    threshold: float | None,
    prior: float | None,
) -> Evaluation:
    from sklearn.metrics import average_precision_score  # scoring does without it

    for name, value in (("precision", precision), ("threshold", threshold)):
        if value is not None and not 0 <= value <= 1:
            raise InputError(f"The {name} must lie between 0 and 1, and {value} does not.")
    shift = model.shift_to(prior)
    labels, logits = _labelled_logits(model, source, reading)
    logits = logits + shift
    chances = probability(logits)
    weights = row_weights(labels, prior)
    return Evaluation(
        pairs=len(labels),
        duplicates=int(labels.sum()),
        prior=prior,
        log_loss=mean_of(row_losses(labels, logits), weights),
        auc=auc(labels, logits),
        average_precision=float(average_precision_score(labels, logits, sample_weight=weights)),
        thresholds=[at_threshold(labels, chances, one, prior) for one in THRESHOLDS],
        at_threshold=None if threshold is None else at_threshold(labels, chances, threshold, prior),
        for_precision=None
        if precision is None
        else threshold_for(precision, labels, chances, DECIMALS, prior),
    )


def _labelled_logits(
    model: Model, source: InputFile | Frame, reading: Reading
) -> tuple[Array, Array]:
    """Return the labels and the model's logits, for the file's pairs that have a label."""
    blocks = list(stream_pairs(source, reading, "labelled"))
    if blank := sum((block.labels == UNLABELLED).sum() for block in blocks):
        warn(f"{source}: left out {blank:,} pair(s) with no label.")
    blocks = [block.take(np.flatnonzero(block.labels != UNLABELLED)) for block in blocks]
    if model.origin.seen is None:
        warn("This model does not record its training pairs. Scores on those are too good.")
    else:
        count = sum(map(len, blocks))
        blocks = [
            block.take(np.flatnonzero(~is_seen(block, model.origin.seen))) for block in blocks
        ]
        if trained := count - sum(map(len, blocks)):
            warn(
                f"{source}: left out {trained:,} pair(s) that the model has trained on, as it is "
                "overconfident on those. Its report.html has their out-of-fold curve."
            )
    labels = np.concatenate([block.labels for block in blocks])
    if np.bincount(labels, minlength=2).min() < 2:
        raise InputError(
            f"{source}: evaluating needs at least two pairs labelled 0 and two labelled 1 "
            "that are new to the model."
        )
    with scored_blocks(model, blocks) as scored:
        return labels, np.concatenate([logits for _, logits in scored.blocks])
