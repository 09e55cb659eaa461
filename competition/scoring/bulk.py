"""Scores a whole file of pairs with a saved model, for `predict` and `evaluate`."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import pyarrow as pa

from competition.features.arrays import Array, Columns
from competition.reading.pairs import PairTable, in_full_blocks
from competition.runtime.compute import Compute, local_workers
from competition.runtime.jobs import Task
from competition.scoring.model import Model

PAIRS_WORTH_PROCESSES = 80_000


@contextmanager
def scored_blocks(
    model: Model, blocks: Iterable[PairTable]
) -> Iterator[Iterator[tuple[PairTable, Array]]]:
    """Yield an iterator over the blocks, each with its logits.

    Reading is quick beside scoring, so all blocks are read first, to find any bad row early.
    They wait on disk until they are scored.
    """
    with tempfile.TemporaryDirectory() as folder:
        files, count = [], 0
        for number, block in enumerate(in_full_blocks(blocks)):
            files.append(Path(folder, str(number)))
            files[-1].write_bytes(pickle.dumps(block))
            count += len(block)
        worth_processes = count >= PAIRS_WORTH_PROCESSES and model.device == "cpu"
        compute = Compute(workers=local_workers(pa.cpu_count() if worth_processes else 1, "cpu"))
        with closing(compute.map("scoring", _score_block, model, files)) as results:
            yield (
                (pickle.loads(file.read_bytes()), result["logits"])
                for file, result in zip(files, results, strict=True)
            )


def _score_block(model: Model, file: Path, task: Task) -> Columns:
    block = pickle.loads(file.read_bytes())
    return {"logits": model.pair_logits(block.question1, block.question2)}
