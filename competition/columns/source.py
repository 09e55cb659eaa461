"""What a column source is given, and what it offers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa

from competition.features.arrays import Array, Columns, Feature
from competition.features.corpus import Corpus
from competition.features.lexicon import Lexicon
from competition.models.interface import TokenisedPairs
from competition.models.pretrained.network import Pretrained
from competition.models.stacking.gate import Cutoff
from competition.runtime.code_digests import code_digest

FIRST_LOOK = "first_look"  # the column that holds the word models' mean logit
PAIRS_A_JOB = 2000


class KnownVectors(NamedTuple):
    """Texts that a retriever has encoded, so that a source with its network need not."""

    network: Pretrained
    texts: pa.Array
    vectors: Array


@dataclass(frozen=True)
class SourceBatch:
    """The pairs that sources are asked about, and the columns that earlier sources gave."""

    corpus: Corpus
    lexicon: Lexicon | None  # the starter reads no words, so it has none
    device: str
    known: KnownVectors | None = None
    found: Columns = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.corpus.first)

    @cached_property
    def pairs(self) -> TokenisedPairs:
        assert self.lexicon
        return model_pairs(self.corpus, self.lexicon)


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

    def columns(self, batch: SourceBatch, rows: Array) -> Columns:
        """Return a value for every pair, reading only those in the mask `rows`."""
        raise NotImplementedError

    def first_look(self, batch: SourceBatch) -> Array | None:
        """Return a first logit for every pair, if the gate should go by this source."""
        return None

    def jobs(self, batch: SourceBatch) -> Iterator[slice]:
        """Split the training pairs into the runs that workers compute."""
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


def filled(rows: Array, values: Array, others: Array | float = np.nan) -> Array:
    """Make a whole column from the values of the masked rows, and what the others get."""
    column = np.full(len(rows), others, np.float32)
    column[rows] = values
    return column


def model_pairs(corpus: Corpus, lexicon: Lexicon) -> TokenisedPairs:
    """Return the corpus as the base models take it."""
    return TokenisedPairs(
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
