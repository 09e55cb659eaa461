"""Scores labelled pairs, to measure a saved model on them."""

import numpy as np

from competition.errors import InputError
from competition.features.arrays import Array
from competition.reading.layout import Reading
from competition.reading.pairs import UNLABELLED, stream_pairs
from competition.reading.sources import Source
from competition.runtime.log import warn
from competition.scoring.bulk import scored_blocks
from competition.scoring.model import Model
from competition.scoring.seen import is_seen


def labelled_logits(model: Model, source: Source, reading: Reading) -> tuple[Array, Array]:
    """Return the labels and the model's logits, for the file's pairs that have a label."""
    blocks = list(stream_pairs(source, reading, "labelled"))
    if blank := sum((block.labels == UNLABELLED).sum() for block in blocks):
        warn(f"{source}: left out {blank:,} pair(s) with no label.")
    blocks = [block.take(np.flatnonzero(block.labels != UNLABELLED)) for block in blocks]
    if model.seen is None:
        warn("This model does not record its training pairs. Scores on those are too good.")
    else:
        count = sum(map(len, blocks))
        blocks = [block.take(np.flatnonzero(~is_seen(block, model.seen))) for block in blocks]
        if trained := count - sum(map(len, blocks)):
            warn(
                f"{source}: left out {trained:,} pair(s) that the model has trained on, as it is "
                "too sure of those. Its report.html has their out-of-fold curve."
            )
    labels = np.concatenate([block.labels for block in blocks])
    if np.bincount(labels, minlength=2).min() < 2:
        raise InputError(
            f"{source}: evaluating needs at least two pairs labelled 0 and two labelled 1 "
            "that are new to the model."
        )
    with scored_blocks(model, blocks) as scored:
        return labels, np.concatenate([logits for _, logits in scored])
