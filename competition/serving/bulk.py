"""Scores a whole file of pairs with a saved model, for `predict` and `evaluate`."""

import pickle
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa

from competition.columns.jobs import needs_of
from competition.errors import InputError
from competition.features.arrays import Array, Columns
from competition.reading.block import BLOCK_ROWS
from competition.reading.input_files import InputFile
from competition.reading.layout import Reading
from competition.reading.pairs import UNLABELLED, PairTable, in_full_blocks, stream_pairs
from competition.runtime.compute import Compute, can_start_processes
from competition.runtime.jobs import Task
from competition.runtime.log import warn
from competition.runtime.scratch import scratch_folder
from competition.serving.model import Model
from competition.serving.origin import is_seen

PAIRS_WORTH_PROCESSES = 80_000


@contextmanager
def scored_blocks(
    model: Model, blocks: Iterable[PairTable]
) -> Iterator[Iterator[tuple[PairTable, Array]]]:
    """Yield an iterator over the blocks, each with its logits.

    Reading is quick beside scoring, so all blocks are read first, to find any bad row early.
    They wait on disk until they are scored.
    """
    with scratch_folder() as folder:
        files = []
        count = 0
        for number, block in enumerate(in_full_blocks(blocks)):
            files.append(folder / str(number))
            files[-1].write_bytes(pickle.dumps(block))
            count += len(block)
        threads = pa.cpu_count()
        compute = Compute(
            starts_processes=model.device == "cpu" and can_start_processes(threads, model.device),
            threads=threads,
        ).for_rows(count, PAIRS_WORTH_PROCESSES)
        needs = needs_of(model.sources.listed, BLOCK_ROWS)
        with closing(compute.map("scoring", _score_block, model, files, needs)) as results:
            yield (
                (pickle.loads(file.read_bytes()), result["logits"])
                for file, result in zip(files, results, strict=True)
            )


def _score_block(model: Model, file: Path, task: Task) -> Columns:
    block = pickle.loads(file.read_bytes())
    return {"logits": model.pair_logits(block.question1, block.question2)}


def labelled_logits(model: Model, source: InputFile, reading: Reading) -> tuple[Array, Array]:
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
        return labels, np.concatenate([logits for _, logits in scored])
