"""The input layer that the word-level networks share."""

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from competition.models.neural.batches import Batch, Side, WordTable
from competition.models.neural.network import TrainingSettings

UNKNOWN_BUCKETS = 100
RARE_BUCKETS = 1000
TYPICAL_IDF = 6.0
FLAGS = 3
BLOCK_WORDS = 4096  # a whole vocabulary at once would take several times its table in memory


class WordNetworkSettings(TrainingSettings):
    tune_vectors: bool = False
    learned_words: PositiveInt = 20_000
    learned_dimensions: NonNegativeInt = 32
    match_flags: bool = True
    idf_weighted: bool = False


class WordEmbedding(nn.Module):
    """A word's vector, its learned dimensions, and how it matches the other question.

    Tuning learns an offset to each fixed vector, so a fit never stores the vectors.
    """

    fixed: Tensor
    unknown: Tensor

    def __init__(self, settings: WordNetworkSettings, vectors: Tensor) -> None:
        super().__init__()
        self.settings = settings
        dimensions = vectors.shape[1]
        self.register_buffer("fixed", vectors, persistent=False)
        self.register_buffer("unknown", torch.randn(UNKNOWN_BUCKETS, dimensions) / dimensions**0.5)
        self.common = min(settings.learned_words, len(vectors))
        rows = self.common + RARE_BUCKETS
        self.offsets = nn.Parameter(torch.zeros(rows, dimensions * settings.tune_vectors))
        self.learned = nn.Parameter(torch.randn(rows, settings.learned_dimensions) * 0.1)
        self.width = dimensions + settings.learned_dimensions + FLAGS * settings.match_flags

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return each side's inputs, [batch, length, width]."""

        def embed(side: Side, other: Side) -> Tensor:
            own = self._of_words(side.words, batch.table)
            return torch.cat([*own, *self._flags(side, other, batch.table)], dim=2)

        return embed(batch.a, batch.b), embed(batch.b, batch.a)

    def projected(self, batch: Batch, weight: Tensor, bias: Tensor | None = None) -> list[Tensor]:
        """Return each side's inputs after a linear layer.

        With `batch.by_word`, each distinct word goes through it once, so wide vectors cost little.
        """
        table = batch.table
        a = batch.a
        b = batch.b
        linear = nn.functional.linear
        if not batch.by_word:
            return [linear(side, weight, bias) for side in self(batch)]
        own_width = self.width - FLAGS * self.settings.match_flags

        def through(words: Tensor) -> Tensor:
            return linear(torch.cat(self._of_words(words, table), 1), weight[:, :own_width], bias)

        if self.training:
            words, both = torch.cat([a.words, b.words], dim=1).unique(return_inverse=True)
            rows = through(words)
            places = both.split([a.words.shape[1], b.words.shape[1]], dim=1)
        else:
            if weight not in table.derived:
                table.derived[weight] = torch.cat([*map(through, _blocks(table))])
                del table.derived[self.unknown]
            rows = table.derived[weight]
            places = (a.words, b.words)

        def project(side: Side, other: Side, chosen: Tensor) -> Tensor:
            projected = rows.index_select(0, chosen.flatten())
            if flags := self._flags(side, other, table):
                inputs = torch.cat(flags, dim=2).flatten(0, 1)
                of_flags = weight[:, own_width:].T
                projected.addmm_(inputs.to(projected), of_flags.to(projected))
            return projected.unflatten(0, chosen.shape)

        return [project(a, b, places[0]), project(b, a, places[1])]

    def _of_words(self, words: Tensor, table: WordTable) -> list[Tensor]:
        embed = nn.functional.embedding
        if self.unknown not in table.derived:
            table.derived[self.unknown] = self._fixed_vectors(table)
        rows, hashes = table.rows[words], table.hashes[words]
        vectors = embed(words, table.derived[self.unknown])

        is_common = (rows >= 0) & (rows < self.common)
        slots = rows.where(is_common, self.common + hashes % RARE_BUCKETS)
        if self.settings.tune_vectors:
            vectors = vectors + embed(slots, self.offsets)
        if self.settings.idf_weighted:
            vectors = vectors * (table.idf[words][..., None] / TYPICAL_IDF)
        return (
            [vectors, embed(slots, self.learned)] if self.settings.learned_dimensions else [vectors]
        )

    def _fixed_vectors(self, table: WordTable) -> Tensor:
        embed = nn.functional.embedding
        dimensions = self.fixed.shape[1]
        every = self.fixed.new_empty(len(table.rows), dimensions)
        for words, block in zip(_blocks(table), every.split(BLOCK_WORDS), strict=True):
            rows = table.rows[words]
            buckets = table.hashes[words] % UNKNOWN_BUCKETS
            vectors = embed(rows.clamp(min=0), self.fixed)
            # A word may have one kind of vector and zeros for another: fill in what is missing.
            known = (rows >= 0)[:, None] & (vectors != 0)
            block.copy_(vectors.where(known, embed(buckets, self.unknown)))
        return every.mul_(0.35 * dimensions**0.5)  # from unit length to GloVe's scale

    def _flags(self, side: Side, other: Side, table: WordTable) -> list[Tensor]:
        if not self.settings.match_flags:
            return []
        flags = []
        for key in (table.hashes, table.stems):
            others = key[other.words].where(other.mask, -1)  # no key is negative
            same = key[side.words][:, :, None] == others[:, None, :]
            flags.append(same.any(dim=2, keepdim=True).float())
        rarity = table.idf[side.words][..., None] / TYPICAL_IDF
        return [*flags, rarity * (1 - flags[-1])]  # how rare the word is, if it has no match


def _blocks(table: WordTable) -> tuple[Tensor, ...]:
    return torch.arange(len(table.rows), device=table.rows.device).split(BLOCK_WORDS)
