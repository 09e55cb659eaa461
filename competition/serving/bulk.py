"""Scores a whole file of pairs with a saved model, for `predict` and `evaluate`."""

import pickle
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from competition.columns.jobs import needs_of
from competition.features.arrays import Array, Columns
from competition.reading.block import BLOCK_ROWS, TEXT
from competition.reading.pairs import PairTable, in_full_blocks
from competition.runtime.compute import Compute, can_start_processes
from competition.runtime.jobs import Task
from competition.runtime.scratch import scratch_folder
from competition.serving.model import Model
from competition.serving.scores_file import typed_ids

PAIRS_WORTH_PROCESSES = 80_000


class Scored(NamedTuple):
    blocks: Iterator[tuple[pa.Array, Array]]  # each one's ids and logits
    id_type: pa.DataType  # integers, if that changes no id of any block


@contextmanager
def scored_blocks(model: Model, blocks: Iterable[PairTable]) -> Iterator[Scored]:
    """Score the blocks as the caller asks for them.

    Reading is quick beside scoring, so all blocks are read first, to find any bad row early.
    They wait on disk until they are scored.
    """
    with scratch_folder() as folder:
        files = []
        count = 0
        id_types = set()
        for number, block in enumerate(in_full_blocks(blocks)):
            files.append(folder / str(number))
            files[-1].write_bytes(pickle.dumps(block))
            count += len(block)
            id_types.add(typed_ids(block.ids).type)
        threads = pa.cpu_count()
        compute = Compute(
            starts_processes=model.device == "cpu" and can_start_processes(threads, model.device),
            threads=threads,
        ).for_rows(count, PAIRS_WORTH_PROCESSES)
        needs = needs_of(model.sources.listed, BLOCK_ROWS)
        with closing(compute.map("scoring", _score_block, model, files, needs)) as results:
            scored = (
                (pickle.loads(file.read_bytes()).ids, result["logits"])
                for file, result in zip(files, results, strict=True)
            )
            yield Scored(scored, id_types.pop() if len(id_types) == 1 else TEXT)


def _score_block(model: Model, file: Path, task: Task) -> Columns:
    block = pickle.loads(file.read_bytes())
    return {"logits": model.pair_logits(block.question1, block.question2)}
