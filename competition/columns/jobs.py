"""The jobs in which workers compute columns.

They stand apart from the stages that hand them out, so that their cache keys hold little code.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from competition.columns.source import FIRST_LOOK, ColumnSource, SourceBatch
from competition.columns.sources import Sources
from competition.features.arrays import Array, Columns
from competition.features.corpus import Corpus
from competition.features.lexicon import Lexicon
from competition.models.pretrained.network import Pretrained
from competition.runtime.jobs import Task
from competition.runtime.scheduling import Needs

# A job's peak memory, by estimate. Workers share the stored 16-bit weights. Each builds networks
# from them in float32, and autocast adds a 16-bit copy.
BYTES_A_PAIR = 5000
COPIES_OF_WEIGHTS = 3


def needs_of(sources: Sequence[ColumnSource], pairs: int) -> Needs:
    """Return what a job needs to compute these sources' columns for this many pairs."""
    # What is the same in several fits, such as a frozen table of token vectors, counts once.
    arrays = {id(array): array for one in sources for array in _arrays_in(one.stored_fields())}
    networks = COPIES_OF_WEIGHTS * sum(array.nbytes for array in arrays.values())
    return Needs(BYTES_A_PAIR * pairs + networks, gpu=networks > 0, gpu_memory=networks)


def _arrays_in(value: object) -> Iterator[Array]:
    if isinstance(value, Pretrained):
        value = value.weights
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _arrays_in(part)


class TrainingJob(NamedTuple):
    """Some of the training pairs, as a job for a source that uses no labels."""

    texts: pa.Array
    first: Array
    second: Array
    rows: Array
    found: Columns

    @classmethod
    def of(
        cls, batch: SourceBatch, source: ColumnSource, rows: Array, part: slice
    ) -> "TrainingJob":
        corpus = batch.corpus
        needed = {name: batch.found[name][part] for name in source.needs}
        used, places = np.unique([corpus.first[part], corpus.second[part]], return_inverse=True)
        first, second = places.reshape(2, -1)
        return cls(corpus.texts.take(used), first, second, rows[part], needed)


def run_training_job(
    shared: tuple[ColumnSource, Lexicon], block: TrainingJob, task: Task
) -> Columns:
    source, lexicon = shared
    batch = SourceBatch(Corpus(*block[:3]), lexicon, task.device, found=dict(block.found))
    return source.columns(batch, block.rows)


class Chunk(NamedTuple):
    question1: pa.Array
    question2: pa.Array

    def __reduce__(self) -> tuple[object, ...]:
        """A slice would take the whole of its array along to a worker, so copy it."""
        return Chunk, tuple(pa.concat_arrays([side]) for side in self)


def score_chunk(sources: Sources, chunk: Chunk, task: Task) -> Columns:
    columns = sources.columns(Corpus.of(*chunk), task.device)
    return {name: values for name, values in columns.items() if name != FIRST_LOOK}
