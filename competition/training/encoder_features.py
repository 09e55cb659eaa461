"""The encoder's similarities for the training pairs, a block to each job."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from competition.errors import InputError
from competition.models.interface import Array, Columns, ModelError, Pairs, Weights
from competition.models.pretrained.encoder import MEANINGS, Encoder, blocks
from competition.models.stacking.cascade import Cascade
from competition.runtime.code_digests import code_digest
from competition.runtime.devices import local_device
from competition.runtime.digests import digest
from competition.runtime.services import Services
from competition.runtime.terminal import progress
from competition.runtime.workers import Advance


class Block(NamedTuple):
    name: str  # in the cache
    texts: pa.Array
    ends: Array  # [2, pair]


def encoder_features(
    pairs: Pairs, look: Cascade | None, weights: Weights, services: Services
) -> Columns:
    """Values are missing for the pairs that a first look has settled."""
    if look:
        columns = encoder_features(pairs.take(look.uncertain_rows), None, weights, services)
        return {name: look.filled(values) for name, values in columns.items()}
    key, cache, wanted = digest(code_digest(__name__), weights), services.cache, []
    for rows in blocks(pairs.first, pairs.second):
        used, ends = np.unique([pairs.first[rows], pairs.second[rows]], return_inverse=True)
        texts, ends = pairs.texts.take(used), ends.reshape(2, -1)
        wanted.append(Block(f"encoder-{digest(key, texts, ends)}", texts, ends))
    done = {block.name: entry for block in wanted if (entry := cache.load(block.name))}
    missing = [block for block in wanted if block.name not in done]
    with progress("encoder", sum(len(block.texts) for block in missing)) as advance:
        shared = weights, services.worker_device
        for block, columns in services.workers.map(compare_block, shared, missing, advance):
            cache.store(block.name, columns)
            done[block.name] = columns
    return {
        name: np.concatenate([[], *(done[block.name][name] for block in wanted)], dtype=np.float32)
        for name in MEANINGS
    }


def compare_block(shared: tuple[Weights, str], block: Block, advance: Advance) -> Columns:
    weights, device = shared
    try:
        columns = Encoder(weights, local_device(device)).similarities(block.texts, *block.ends)
    except ModelError as error:
        raise InputError(f"encoder: {error}.") from error
    advance(len(block.texts))
    return columns
