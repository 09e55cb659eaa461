"""The Siamese GRU of Homma, Sy and Yeh, "Detecting Duplicate Questions with Deep Learning"."""

from functools import partial
from typing import TYPE_CHECKING, Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from competition.models.base.augmentation import augment
from competition.models.interface import Array, Context, Fitted, TokenisedPairs
from competition.models.neural.batches import Batch
from competition.models.neural.embedding import WordEmbedding, WordNetworkSettings
from competition.models.neural.layers import masked_max
from competition.models.neural.network import Network
from competition.models.neural.recurrent import Recurrent, recurrent_states
from competition.models.neural.scoring import scorer
from competition.models.neural.training import train

if TYPE_CHECKING:
    from optuna import Trial

DISTANCES = ("cosine", "euclidean", "manhattan")


class Settings(WordNetworkSettings):
    cell: Literal["gru", "rnn"] = "gru"
    units: PositiveInt = 96
    bidirectional: bool = False
    pooling: Literal["last", "max"] = "max"
    head: Literal["cosine", "euclidean", "manhattan", "one_layer", "two_layer", "symmetric"] = (
        "symmetric"
    )
    dropout: float = Field(0.1, ge=0, lt=1)
    augment: bool = False


class SiameseGRU(Network):
    """Embed the words, encode each question with the same GRU, and compare the two vectors."""

    def __init__(self, settings: Settings, vectors: Tensor) -> None:
        super().__init__()
        self.settings = settings
        self.embedding = WordEmbedding(settings, vectors)
        cell = nn.GRU if settings.cell == "gru" else nn.RNN
        self.encoder = Recurrent(
            cell, self.embedding.width, settings.units, 1 + settings.bidirectional
        )
        head = DistanceHead if settings.head in DISTANCES else SimilarityHead
        self.head = head(settings, self.encoder.width)

    def forward(self, batch: Batch) -> Tensor:
        # One encoder reads both questions: each direction's states are [batch, length, units].
        a, b = recurrent_states(self.embedding, self.encoder, batch)
        # Each question becomes one vector, [batch, units].
        u, v = self.pool(a, batch.a.mask), self.pool(b, batch.b.mask)
        # The head compares the two, in the pair's own order.
        swapped = batch.swapped[:, None]
        logits: Tensor = self.head(v.where(swapped, u), u.where(swapped, v))
        return logits

    def pool(self, directions: list[Tensor], mask: Tensor) -> Tensor:
        if self.settings.pooling == "max":
            return torch.cat([masked_max(states, mask) for states in directions], dim=1)
        rows = torch.arange(len(mask), device=mask.device)
        lengths = mask.sum(dim=1)
        last = torch.cat([states[rows, lengths - 1] for states in directions], dim=1)
        return last * (lengths > 0)[:, None]

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        if self.settings.head in DISTANCES:
            return nn.functional.mse_loss(logits.sigmoid(), labels)
        return super().loss(logits, labels)


class DistanceHead(nn.Module):
    """Equations 1 to 4: logistic regression on one distance."""

    def __init__(self, settings: Settings, width: int) -> None:
        super().__init__()
        self.distance = settings.head
        # Start with the right sign: far apart means different.
        slope = {"cosine": 4.0, "euclidean": -0.5, "manhattan": -4 / width}[settings.head]
        self.slope = nn.Parameter(slope * torch.ones(width if settings.head == "manhattan" else 1))
        self.bias = nn.Parameter((-3.0 if settings.head == "cosine" else 0.5) * torch.ones(1))

    def forward(self, h1: Tensor, h2: Tensor) -> Tensor:
        h1, h2 = h1.float(), h2.float()
        if self.distance == "cosine":
            distance = torch.cosine_similarity(h1, h2)[:, None]
        elif self.distance == "euclidean":
            distance = torch.linalg.vector_norm(h1 - h2, dim=1, keepdim=True)
        else:
            distance = (h1 - h2).abs()
        return (self.slope * distance).sum(dim=1) + self.bias


class SimilarityHead(nn.Module):
    """Equations 5 to 8, or two layers on an input that is symmetric already."""

    def __init__(self, settings: Settings, width: int) -> None:
        super().__init__()
        self.symmetric = settings.head == "symmetric"
        inputs = width * (3 if self.symmetric else 4)
        self.layers = nn.Sequential(nn.Dropout(settings.dropout))
        if settings.head != "one_layer":
            self.layers.extend([nn.Linear(inputs, width), nn.ReLU()])
            inputs = width
        self.layers.append(nn.Linear(inputs, 1))  # a two-class softmax is one logit

    def forward(self, h1: Tensor, h2: Tensor) -> Tensor:
        if self.symmetric:
            orders = [torch.cat([h1 + h2, (h1 - h2).abs(), h1 * h2], dim=1)]
        else:
            orders = [
                torch.cat([u, v, (u - v) ** 2, u * v], dim=1).relu()
                for u, v in ([(h1, h2)] if self.training else [(h1, h2), (h2, h1)])
            ]
        return torch.cat([self.layers(order) for order in orders], dim=1).mean(dim=1)


def fit(settings: Settings, pairs: TokenisedPairs, labels: Array, context: Context) -> Fitted:
    if settings.augment:
        pairs, labels = augment(pairs, labels, context.seed)
    return train(SiameseGRU, settings, pairs, labels, context)


load = partial(scorer, SiameseGRU)


def search_space(trial: "Trial") -> None:
    trial.suggest_int("units", 32, 320, step=8)
    trial.suggest_int("max_tokens", 10, 60, step=5)
    trial.suggest_categorical("l2", [0.0, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2])
    trial.suggest_categorical("head", [*DISTANCES, "one_layer", "two_layer", "symmetric"])
    trial.suggest_int("epochs", 1, 6)
    trial.suggest_float("learning_rate", 1e-3, 4e-2, log=True)
    trial.suggest_float("dropout", 0, 0.5)
