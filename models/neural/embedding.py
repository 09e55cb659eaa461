"""The input layer that the word-level networks share."""

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from competition.models.neural.batches import Batch, Side, WordTable
from competition.models.neural.training import TrainingSettings

UNKNOWN_BUCKETS = 100
RARE_BUCKETS = 1000
TYPICAL_IDF = 6.0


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
        self.width = dimensions + settings.learned_dimensions + 3 * settings.match_flags

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return each side's inputs, [batch, length, width]."""
        a, b, table = batch.a, batch.b, batch.table
        return self._embed(a, b, table), self._embed(b, a, table)

    def _embed(self, side: Side, other: Side, table: WordTable) -> Tensor:
        embed = nn.functional.embedding
        rows, hashes, idf = table.rows[side.words], table.hashes[side.words], table.idf[side.words]
        idf = idf[..., None] / TYPICAL_IDF
        vectors = embed(rows.clamp(min=0), self.fixed)
        # A word may have one kind of vector and zeros for the other: fill in only what is missing.
        known = (rows >= 0)[..., None] & (vectors != 0)
        vectors = vectors.where(known, embed(hashes % UNKNOWN_BUCKETS, self.unknown))
        vectors = vectors * (0.35 * vectors.shape[-1] ** 0.5)  # from unit length to GloVe's scale

        is_common = (rows >= 0) & (rows < self.common)
        slots = rows.where(is_common, self.common + hashes % RARE_BUCKETS)
        if self.settings.tune_vectors:
            vectors = vectors + embed(slots, self.offsets)
        if self.settings.idf_weighted:
            vectors = vectors * idf
        parts = [vectors]
        if self.settings.learned_dimensions:
            parts.append(embed(slots, self.learned))
        if self.settings.match_flags:
            for key in (table.hashes, table.stems):
                same = key[side.words][:, :, None] == key[other.words][:, None, :]
                parts.append((same & other.mask[:, None, :]).any(dim=2, keepdim=True).float())
            parts.append(idf * (1 - parts[-1]))  # how rare the word is, if it has no match
        return torch.cat(parts, dim=2)
