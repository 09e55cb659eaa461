"""ESIM (Chen et al., 2017): encode both ways, align, compare, encode again, pool."""

from functools import partial
from typing import TYPE_CHECKING

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from competition.models.neural.batches import Batch
from competition.models.neural.embedding import WordEmbedding, WordNetworkSettings
from competition.models.neural.layers import align, feed_forward, masked_max, masked_sum
from competition.models.neural.network import Network
from competition.models.neural.recurrent import Recurrent, reverse
from competition.models.neural.scoring import scorer
from competition.models.neural.training import train

if TYPE_CHECKING:
    from optuna import Trial


class Settings(WordNetworkSettings):
    units: PositiveInt = 48
    dropout: float = Field(0.0, ge=0, lt=1)


class ESIM(Network):
    def __init__(self, settings: Settings, vectors: Tensor) -> None:
        super().__init__()
        units = settings.units
        self.embedding = WordEmbedding(settings, vectors)
        self.dropout = nn.Dropout(settings.dropout)
        self.encoder = Recurrent(nn.LSTM, self.embedding.width, units, ways=2)
        self.project = feed_forward(8 * units, units, settings.dropout, layers=1)
        self.composer = Recurrent(nn.LSTM, units, units, ways=2)
        self.classify = nn.Sequential(
            self.dropout, nn.Linear(8 * units, 2 * units), nn.Tanh(), nn.Linear(2 * units, 1)
        )

    def forward(self, batch: Batch) -> Tensor:
        a_mask = batch.a.mask
        b_mask = batch.b.mask
        words_a, words_b = self.embedding(batch)
        a = self.encode(words_a, a_mask)  # [batch, length, 2 units]
        b = self.encode(words_b, b_mask)
        scores = a @ b.mT  # [batch, length a, length b]
        v1 = self.compose(a, align(scores, b, b_mask), a_mask)  # [batch, 4 units]
        v2 = self.compose(b, align(scores.mT, a, a_mask), b_mask)
        both_orders = torch.stack([torch.cat([v1, v2], dim=1), torch.cat([v2, v1], dim=1)])
        logits: Tensor = self.classify(both_orders).mean(dim=0).squeeze(1)
        return logits

    def encode(self, words: Tensor, mask: Tensor) -> Tensor:
        forwards, backwards = self.encoder(self.dropout(words), mask)
        return torch.cat([forwards, reverse(backwards, mask)], dim=2)

    def compose(self, a: Tensor, aligned: Tensor, mask: Tensor) -> Tensor:
        compared = self.project(torch.cat([a, aligned, a - aligned, a * aligned], dim=2))
        states = torch.cat(self.composer(compared, mask), dim=2)
        mean = masked_sum(states, mask) / mask.sum(dim=1, keepdim=True).clamp(min=1)
        return torch.cat([mean, masked_max(states, mask)], dim=1)


fit = partial(train, ESIM)
load = partial(scorer, ESIM)


def search_space(trial: "Trial") -> None:
    trial.suggest_int("units", 16, 320, step=4)
    trial.suggest_int("epochs", 1, 6)
    trial.suggest_float("learning_rate", 1e-3, 4e-2, log=True)
    trial.suggest_float("weight_decay", 0, 0.3)
    trial.suggest_float("dropout", 0, 0.4, step=0.05)
