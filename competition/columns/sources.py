"""A model's list of sources, and the loop that collects their columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from competition.columns.source import FIRST_LOOK, ColumnSource, KnownVectors, SourceBatch
from competition.features.arrays import Array, Columns
from competition.features.corpus import Corpus
from competition.features.lexicon import Lexicon
from competition.models.stacking.gate import Gate
from competition.runtime import threads  # noqa: F401  (importing it makes forks safe)


@dataclass(frozen=True)
class Sources:
    """A model's ordered list of sources, with what they share."""

    listed: Sequence[ColumnSource]
    gate: Gate
    lexicon: Lexicon | None

    def columns(self, corpus: Corpus, device: str, known: KnownVectors | None = None) -> Columns:
        """Fast sources read every pair. Slow ones read those that the gate lets through."""
        batch = SourceBatch(corpus, self.lexicon, device, known)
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


def note_first_looks(batch: SourceBatch, looks: Columns) -> None:
    batch.found.update(looks)
    if looks:
        batch.found[FIRST_LOOK] = np.mean(list(looks.values()), axis=0)


def rows_for(source: ColumnSource, batch: SourceBatch, gate: Gate) -> Array:
    if FIRST_LOOK in batch.found:
        return gate.rows(source.cutoff, batch.found[FIRST_LOOK], batch.pairs)
    # Without word models, every pair is uncertain.
    return np.full(len(batch), not (gate.is_shut and source.cutoff == "gate"))
