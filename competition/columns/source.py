"""What a column source offers, and the loop in which a model asks its sources."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
import pyarrow as pa

from competition.features.arrays import Array, Columns, Feature
from competition.features.corpus import Corpus
from competition.features.lexicon import Lexicon
from competition.models.interface import Pairs, Weights
from competition.models.pretrained.network import Pretrained
from competition.models.stacking.gate import Cutoff, Gate
from competition.runtime import threads  # noqa: F401  (importing it makes forks safe)
from competition.runtime.code_digests import code_digest
from competition.runtime.jobs import Task

FIRST_LOOK = "first_look"  # the column that holds the word models' mean logit
PAIRS_A_JOB = 2000


class KnownVectors(NamedTuple):
    """Texts that a retriever has encoded, so that a source with its network need not."""

    network: Pretrained
    texts: pa.Array
    vectors: Array


@dataclass(frozen=True)
class PairsToScore:
    """The pairs that sources are asked about, and the columns that earlier sources gave."""

    corpus: Corpus
    lexicon: Lexicon | None  # the starter reads no words, so it has none
    device: str
    known: KnownVectors | None = None
    found: Columns = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.corpus.first)

    @cached_property
    def pairs(self) -> Pairs:
        assert self.lexicon
        return model_pairs(self.corpus, self.lexicon)


class Trainer(Protocol):
    """What training does for a source. Both methods cache their work and spread it over cores."""

    def read(self, source: "ColumnSource", rows: Array) -> Columns:
        """Return the columns of a source that learns nothing from the labels."""

    def cross_validate(self, source: Any, rows: Array) -> tuple[list[Weights], Array]:
        """Return a base model's fits, and its out-of-fold logits for these rows."""


@dataclass(frozen=True)
class ColumnSource:
    """A source needs `name`, `FEATURES` and `columns`. The rest suits one that uses no labels.

    Its fields are what a saved model stores: plain values, `Pretrained` networks and `Weights`.
    """

    name: str
    FEATURES: ClassVar[Sequence[Feature]] = ()
    cutoff: ClassVar[Cutoff] = "none"  # which pairs the gate lets it read
    needs: ClassVar[tuple[str, ...]] = ()  # the earlier columns that it reads from `batch.found`

    @classmethod
    def restored(cls, fields: dict[str, Any]) -> Self:
        return cls(**fields)

    @property
    def features(self) -> Sequence[Feature]:
        return self.FEATURES

    def columns(self, batch: PairsToScore, rows: Array) -> Columns:
        """Return a value for every pair, reading only those in the mask `rows`."""
        raise NotImplementedError

    def first_look(self, batch: PairsToScore) -> Array | None:
        """Return a first logit for every pair, if the gate should go by this source."""
        return None

    def fit(self, batch: PairsToScore, rows: Array, trainer: Trainer) -> tuple[Self, Columns]:
        """Return the source as it will score new pairs, and its columns for the training pairs."""
        return self, trainer.read(self, rows)

    def jobs(self, batch: PairsToScore) -> Iterator[slice]:
        """Split the training pairs into the runs that `Trainer.read` gives to its workers."""
        return (slice(start, start + PAIRS_A_JOB) for start in range(0, len(batch), PAIRS_A_JOB))

    def load(self, lexicon: Lexicon | None, device: str) -> None:
        """Build any networks now, so that threads share them and no later call waits."""

    @property
    def cache_key(self) -> object:
        return code_digest(type(self).__module__), self.stored_fields()

    def stored_fields(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __getstate__(self) -> dict[str, Any]:
        """Travel without the networks that were built, as the other end has its own device."""
        return self.stored_fields()


@dataclass(frozen=True)
class Sources:
    """A model's ordered list of sources, with what they share."""

    listed: Sequence[ColumnSource]
    gate: Gate
    lexicon: Lexicon | None

    def columns(self, corpus: Corpus, device: str, known: KnownVectors | None = None) -> Columns:
        """Fast sources read every pair. Slow ones read those that the gate lets through."""
        batch = PairsToScore(corpus, self.lexicon, device, known)
        looks = {source.name: source.first_look(batch) for source in self.listed}
        note_first_looks(batch, {name: one for name, one in looks.items() if one is not None})
        for source in self.listed:
            batch.found.update(source.columns(batch, rows_for(source, batch, self.gate)))
        return batch.found

    @property
    def are_slow(self) -> bool:
        return any(source.cutoff == "gate" for source in self.listed)

    def with_gate_shut(self) -> "Sources":
        """Return sources that are fast enough to shortlist candidates with."""
        return replace(self, gate=replace(self.gate, is_shut=True))


def note_first_looks(batch: PairsToScore, looks: Columns) -> None:
    batch.found.update(looks)
    if looks:
        batch.found[FIRST_LOOK] = np.mean(list(looks.values()), axis=0)


def rows_for(source: ColumnSource, batch: PairsToScore, gate: Gate) -> Array:
    if FIRST_LOOK in batch.found:
        return gate.rows(source.cutoff, batch.found[FIRST_LOOK], batch.pairs)
    # Without word models, every pair is uncertain.
    return np.full(len(batch), not (gate.is_shut and source.cutoff == "gate"))


def filled(rows: Array, values: Array, others: Array | float = np.nan) -> Array:
    """Make a whole column from the values of the masked rows, and what the others get."""
    column = np.full(len(rows), others, np.float32)
    column[rows] = values
    return column


class TrainingJob(NamedTuple):
    """Some of the training pairs, as a job for a source that uses no labels."""

    texts: pa.Array
    first: Array
    second: Array
    rows: Array
    found: Columns

    @classmethod
    def of(
        cls, batch: PairsToScore, source: ColumnSource, rows: Array, part: slice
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
    batch = PairsToScore(Corpus(*block[:3]), lexicon, task.device, found=dict(block.found))
    return source.columns(batch, block.rows)


class Chunk(NamedTuple):
    question1: pa.Array
    question2: pa.Array

    def __reduce__(self) -> tuple[object, ...]:
        """A slice would take the whole of its array along to a worker, so copy it."""
        return Chunk, tuple(pa.concat_arrays([side]) for side in self)


def score_chunk(sources: Sources, chunk: Chunk, task: Task) -> Columns:
    """The job that workers run. It stands here so that its key holds only these sources' code."""
    columns = sources.columns(Corpus.of(*chunk), task.device)
    return {name: values for name, values in columns.items() if name != FIRST_LOOK}


def model_pairs(corpus: Corpus, lexicon: Lexicon) -> Pairs:
    """Return the corpus as the base models take it."""
    return Pairs(
        texts=corpus.texts,
        tokens=corpus.tokens,
        offsets=corpus.offsets,
        word_rows=lexicon.rows(corpus),
        word_hashes=corpus.word_hashes,
        word_stems=corpus.stem_hashes,
        word_idf=lexicon.idf("words", corpus.word_hashes)[:, 0],
        first=corpus.first,
        second=corpus.second,
    )
