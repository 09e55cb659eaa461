"""The hand-crafted features of a pair's two texts."""

from collections.abc import Iterator
from dataclasses import dataclass

from competition.columns.source import ColumnSource, SourceBatch
from competition.features import text
from competition.features.arrays import Array, Columns, features_of
from competition.features.bags import forget_views

TRAINING_PAIRS_A_JOB = 100_000


@dataclass(frozen=True)
class TextFeatures(ColumnSource):
    name: str = "features"
    FEATURES = [
        feature
        for family, module in text.FAMILIES.items()
        for feature in features_of(family, module.MEANINGS)
    ]

    def columns(self, batch: SourceBatch, rows: Array) -> Columns:
        assert batch.lexicon
        columns = text.text_features(batch.corpus, batch.lexicon)
        forget_views(batch.corpus)
        return columns

    def jobs(self, batch: SourceBatch) -> Iterator[slice]:
        size = TRAINING_PAIRS_A_JOB
        return (slice(start, start + size) for start in range(0, len(batch), size))
