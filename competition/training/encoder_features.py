"""The pretrained encoders' features for the training pairs, a block to each job.

They use no labels, so they need no folds.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from competition.models.interface import Array, Columns, Pairs, Weights
from competition.models.pretrained import encoder
from competition.models.stacking.cascade import Cascade
from competition.runtime.compute import Compute
from competition.runtime.jobs import Task
from competition.scoring import starter

STARTER_PAIRS_A_JOB = 2000


class Block(NamedTuple):
    texts: pa.Array
    first: Array
    second: Array

    @classmethod
    def of(cls, pairs: Pairs, rows: slice) -> "Block":
        used, places = np.unique([pairs.first[rows], pairs.second[rows]], return_inverse=True)
        return cls(pairs.texts.take(used), *places.reshape(2, -1))


def encoder_features(pairs: Pairs, cascade: Cascade, weights: Weights, compute: Compute) -> Columns:
    """Values are missing for the pairs that the cascade has settled."""
    pairs = pairs.take(cascade.uncertain_mask)
    jobs = [Block.of(pairs, rows) for rows in encoder.blocks(pairs.first, pairs.second)]
    columns = _joined(encoder.MEANINGS, compute.map("encoder", _similarities, weights, jobs))
    return {name: cascade.fill(values) for name, values in columns.items()}


def starter_features(
    pairs: Pairs, gate: Cascade, weights: starter.Starter, compute: Compute
) -> Columns:
    starts = range(0, len(pairs), STARTER_PAIRS_A_JOB)
    blocks = [slice(start, start + STARTER_PAIRS_A_JOB) for start in starts]
    jobs = [(Block.of(pairs, rows), gate.uncertain_mask[rows]) for rows in blocks]
    return _joined(starter.MEANINGS, compute.map("starter", _starter_columns, weights, jobs))


def _similarities(weights: Weights, block: Block, task: Task) -> Columns:
    return encoder.Encoder(weights, task.device).similarities(*block)


def _starter_columns(weights: starter.Starter, job: tuple[Block, Array], task: Task) -> Columns:
    block, wanted = job
    return starter.LoadedStarter(weights, task.device).columns(*block, wanted)


def _joined(names: Iterable[str], blocks: Iterable[Columns]) -> Columns:
    parts = list(blocks)
    return {
        name: np.concatenate([[], *(part[name] for part in parts)], dtype=np.float32)
        for name in names
    }
