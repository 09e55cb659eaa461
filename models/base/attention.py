"""Decomposable attention (Parikh et al., 2016): attend, compare, aggregate."""

from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from competition.models.interface import Array, TokenisedPairs, Weights
from competition.models.neural.batches import Batch, Batcher
from competition.models.neural.embedding import WordEmbedding, WordNetworkSettings
from competition.models.neural.layers import align, feed_forward, masked_max, masked_sum
from competition.models.neural.network import Network
from competition.models.neural.scoring import restore, scorer
from competition.models.neural.training import train

if TYPE_CHECKING:
    from optuna import Trial

MAX_DISTANCE = 10


class Settings(WordNetworkSettings):
    units: PositiveInt = 64
    dropout: float = Field(0.0, ge=0, lt=1)
    intra_attention: bool = False
    # Beyond the paper:
    window: bool = True  # project each word together with its two neighbours
    differences: bool = True  # compare [a, aligned, a - aligned, a * aligned]
    max_pooling: bool = True


class DecomposableAttention(Network):
    """As in the paper, the feed-forward networks F, G and H attend, compare and aggregate."""

    def __init__(self, settings: Settings, vectors: Tensor) -> None:
        super().__init__()
        self.settings = settings
        units = settings.units
        dropout = settings.dropout
        self.embedding = WordEmbedding(settings, vectors)
        self.project = nn.Linear(self.embedding.width, units, bias=False)
        self.null = nn.Parameter(torch.zeros(1, 1, units))
        if settings.window:
            self.neighbours = nn.Linear(2 * units, units)
        if settings.intra_attention:
            self.f_intra = feed_forward(units, units, dropout)
            self.distance_bias = nn.Parameter(torch.zeros(2 * MAX_DISTANCE + 3))
        width = units * (1 + settings.intra_attention)
        self.f = feed_forward(width, units, dropout)
        self.g = feed_forward(width * (4 if settings.differences else 2), units, dropout)
        self.h = feed_forward(2 * units * (1 + settings.max_pooling), units, dropout)
        self.h.append(nn.Linear(units, 1))

    def forward(self, batch: Batch) -> Tensor:
        # Attend: score each word of one question against each word of the other.
        (a, a_mask), (b, b_mask), scores = self.attend(batch)
        # Compare each word with the phrase that it aligns with, and aggregate over the words.
        v1 = self.aggregate(self.compare(a, align(scores, b, b_mask)), a_mask)
        v2 = self.aggregate(self.compare(b, align(scores.mT, a, a_mask)), b_mask)
        # Classify in both orders, so that it does not matter which question comes first.
        both_orders = torch.stack([torch.cat([v1, v2], dim=1), torch.cat([v2, v1], dim=1)])
        logits: Tensor = self.h(both_orders).mean(dim=0).squeeze(1)
        return logits

    def attend(self, batch: Batch) -> tuple[tuple[Tensor, Tensor], tuple[Tensor, Tensor], Tensor]:
        words_a, words_b = self.embedding.projected(batch, self.project.weight)
        a, b = self.represent(words_a, batch.a.mask), self.represent(words_b, batch.b.mask)
        return a, b, self.f(a[0]) @ self.f(b[0]).mT  # [batch, 1 + length a, 1 + length b]

    def represent(self, a: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """From projected words, [batch, length, units]."""
        if self.settings.window:
            padded = nn.functional.pad(a * mask[..., None], (0, 0, 1, 1))
            a = a + self.neighbours(torch.cat([padded[:, :-2], padded[:, 2:]], dim=2)).relu()
        a = torch.cat([self.null.to(a.dtype).expand(len(a), 1, -1), a], dim=1)
        mask = nn.functional.pad(mask, (1, 0), value=True)
        if self.settings.intra_attention:
            places = torch.arange(a.shape[1], device=a.device)
            distances = (places[:, None] - places).clamp(-MAX_DISTANCE - 1, MAX_DISTANCE + 1)
            keys = self.f_intra(a)
            scores = keys @ keys.mT + self.distance_bias[distances + MAX_DISTANCE + 1]
            a = torch.cat([a, align(scores, a, mask)], dim=2)
        return a, mask

    def compare(self, a: Tensor, aligned: Tensor) -> Tensor:
        parts = (
            [a, aligned, a - aligned, a * aligned] if self.settings.differences else [a, aligned]
        )
        compared: Tensor = self.g(torch.cat(parts, dim=2))  # [batch, 1 + length, units]
        return compared

    def aggregate(self, compared: Tensor, mask: Tensor) -> Tensor:
        total = masked_sum(compared, mask)  # [batch, units]
        if self.settings.max_pooling:
            return torch.cat([total / 10, masked_max(compared, mask)], dim=1)  # on a like scale
        return total


fit = partial(train, DecomposableAttention)
load = partial(scorer, DecomposableAttention)


@torch.inference_mode()
def alignment(settings: Any, fits: list[Weights], vectors: Array, pair: TokenisedPairs) -> Array:
    """How each token of one pair's first question attends to [null, *the second's tokens]."""
    batcher = Batcher(pair, settings.max_tokens, "cpu")
    batch = batcher.gather(batcher.shortest_first())
    weights = []
    for network in restore(DecomposableAttention, settings, fits, vectors, "cpu"):
        (_, a_mask), (_, b_mask), scores = network.attend(batch)
        scores = scores[0][a_mask[0]][:, b_mask[0]]
        weights.append((scores.T if batch.swapped[0] else scores)[1:].softmax(dim=1))
    return torch.stack(weights).mean(dim=0).numpy()


def search_space(trial: "Trial") -> None:
    trial.suggest_int("units", 32, 320, step=8)
    trial.suggest_int("epochs", 1, 6)
    trial.suggest_float("learning_rate", 1e-3, 4e-2, log=True)
    trial.suggest_float("weight_decay", 0, 0.3)
    trial.suggest_float("dropout", 0, 0.4, step=0.05)
    trial.suggest_categorical("intra_attention", [False, True])
