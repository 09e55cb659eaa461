"""The sentence encoder's features for the training pairs, a block to each job."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from competition.models.interface import Array, Columns, Pairs, Weights
from competition.models.pretrained.encoder import MEANINGS, Encoder, blocks
from competition.models.stacking.cascade import Cascade
from competition.runtime.compute import Compute
from competition.runtime.jobs import Task


class Block(NamedTuple):
    texts: pa.Array
    first: Array
    second: Array


def encoder_features(
    pairs: Pairs, cascade: Cascade | None, weights: Weights, compute: Compute
) -> Columns:
    """Values are missing for the pairs that the cascade has settled."""
    pairs = pairs.take(cascade.uncertain_mask) if cascade else pairs
    jobs = []
    for rows in blocks(pairs.first, pairs.second):
        used, places = np.unique([pairs.first[rows], pairs.second[rows]], return_inverse=True)
        jobs.append(Block(pairs.texts.take(used), *places.reshape(2, -1)))
    parts = list(compute.map("encoder", _compare_block, weights, jobs))
    columns = {
        name: np.concatenate([[], *(part[name] for part in parts)], dtype=np.float32)
        for name in MEANINGS
    }
    return {name: cascade.fill(one) for name, one in columns.items()} if cascade else columns


def _compare_block(weights: Weights, block: Block, task: Task) -> Columns:
    return Encoder(weights, task.device).similarities(*block)
