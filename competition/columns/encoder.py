"""An untuned sentence encoder's similarities, for the pairs that the shortcut leaves."""

from collections.abc import Iterator
from dataclasses import dataclass

from competition.columns.source import ColumnSource, SourceBatch, filled
from competition.features.arrays import Array, Columns, features_of
from competition.features.lexicon import Lexicon
from competition.models.pretrained.encoder import MEANINGS, Encoder, blocks
from competition.models.pretrained.network import Pretrained


@dataclass(frozen=True)
class EncoderFeatures(ColumnSource):
    network: Pretrained
    half_on_card: bool = False  # 16 bits on a GPU; saved models have this name
    FEATURES = features_of("encoder", MEANINGS)
    cutoff = "shortcut"

    def columns(self, batch: SourceBatch, rows: Array) -> Columns:
        corpus = batch.corpus
        encoder = self.network.running(Encoder, batch.device)
        in_half = self.half_on_card and batch.device != "cpu"
        found = encoder.similarities(corpus.texts, corpus.first[rows], corpus.second[rows], in_half)
        return {name: filled(rows, values) for name, values in found.items()}

    def jobs(self, batch: SourceBatch) -> Iterator[slice]:
        return blocks(batch.corpus.first, batch.corpus.second)

    def load(self, lexicon: Lexicon | None, device: str) -> None:
        self.network.running(Encoder, device)
