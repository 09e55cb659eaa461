"""An untuned sentence encoder's similarities, for the pairs that the shortcut leaves."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from competition.features.arrays import Array, Columns, features_of
from competition.features.lexicon import Lexicon
from competition.models.pretrained.encoder import MEANINGS, Encoder, blocks
from competition.models.pretrained.network import Pretrained
from competition.sources.source import Batch, ColumnSource, Plan, filled


@dataclass(frozen=True)
class EncoderFeatures(ColumnSource):
    network: Pretrained
    half_on_card: bool = False
    FEATURES = features_of("encoder", MEANINGS)
    cutoff = "shortcut"

    @classmethod
    def planned(cls, plan: Plan) -> Sequence[ColumnSource]:
        # Beside the starter there are few pairs, and a pair should keep its one score.
        return [cls("encoder", plan.encoder, not plan.inherited)] if plan.encoder else []

    def columns(self, batch: Batch, rows: Array) -> Columns:
        corpus, encoder = batch.corpus, self.network.running(Encoder, batch.device)
        in_half = self.half_on_card and batch.device != "cpu"
        found = encoder.similarities(corpus.texts, corpus.first[rows], corpus.second[rows], in_half)
        return {name: filled(rows, values) for name, values in found.items()}

    def jobs(self, batch: Batch) -> Iterator[slice]:
        return blocks(batch.corpus.first, batch.corpus.second)

    def load(self, lexicon: Lexicon | None, device: str) -> None:
        self.network.running(Encoder, device)
