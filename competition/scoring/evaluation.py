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


def labelled_logits(model: Model, source: Source, reading: Reading) -> tuple[Array, Array]:
    """Return the labels and the model's logits, for the file's pairs that have a label."""
    blocks = list(stream_pairs(source, reading, "labelled"))
    if blank := sum((block.labels == UNLABELLED).sum() for block in blocks):
        warn(f"{source}: left out {blank:,} pair(s) with no label.")
    blocks = [block.take(np.flatnonzero(block.labels != UNLABELLED)) for block in blocks]
    labels = np.concatenate([block.labels for block in blocks])
    if np.bincount(labels, minlength=2).min() < 2:
        raise InputError(
            f"{source}: evaluating needs at least two pairs labelled 0 and two labelled 1."
        )
    with scored_blocks(model, blocks) as scored:
        return labels, np.concatenate([logits for _, logits in scored])
