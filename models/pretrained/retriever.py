"""Tunes a sentence encoder so that each question lies near the centre of its own group."""

from typing import Any, Literal

import numpy as np
import pyarrow as pa
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from scipy import sparse
from torch import Tensor, nn

from competition.models.interface import Array, Context, TokenisedPairs, Weights
from competition.models.neural.batches import Batch
from competition.models.neural.network import Network, TrainingSettings
from competition.models.neural.training import train
from competition.models.pretrained import backbone
from competition.models.pretrained.encoder import Encoder, Pooling
from competition.models.pretrained.network import MAX_TOKENS

SHARPNESS = 16  # cosines are multiplied by this to make logits
PROBES = 300  # questions that show how far apart the tuned encoder puts different groups


class Settings(TrainingSettings):
    backbone: str = "auto"
    max_tokens: int = Field(MAX_TOKENS, ge=1, le=250)
    epochs: PositiveInt = 3
    batch_size: PositiveInt = 32
    optimiser: Literal["muon", "adam"] = "adam"
    learning_rate: PositiveFloat = 1.5e-4
    weight_decay: NonNegativeFloat = 0.01


class NearestCentre(Network):
    """Classifies a batch's first questions by their cosines to one learned centre a group."""

    def __init__(self, encoder: Any, pooling: Pooling, centres: Array) -> None:
        super().__init__()
        self.encoder = encoder
        self.pooling = pooling
        self.centre_embeddings = nn.Parameter(torch.tensor(centres))
        encoder.get_input_embeddings().requires_grad_(False)  # most words would never be seen

    def forward(self, batch: Batch) -> Tensor:
        ids, mask = batch.a
        states = self.encoder(input_ids=ids, attention_mask=mask.long()).last_hidden_state
        centres = nn.functional.normalize(self.centre_embeddings, dim=1)
        return SHARPNESS * self.pooling(states, mask) @ centres.T  # [batch, group]

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.cross_entropy(logits, labels.long())


def tune(
    settings: Settings, weights: Weights, texts: pa.Array, groups: Array, context: Context
) -> Weights:
    """Return the tuned encoder's weights. `context.vectors` holds the texts' untuned vectors."""
    encoder = Encoder(weights, "cpu")
    rows = np.arange(len(texts))
    groups = np.unique(groups, return_inverse=True)[1]
    centres = sparse.csr_array((np.ones(len(rows), np.float32), (groups, rows))) @ context.vectors
    centres /= np.linalg.norm(centres, axis=1, keepdims=True)
    no_words = np.empty(0, np.int64)
    alone = TokenisedPairs(
        texts, *encoder.tokens(texts), no_words, no_words, no_words, no_words, rows, rows
    )
    backbone.use_plain_attention(encoder.network)
    network = NearestCentre(encoder.network, encoder.pooling, centres)
    trained = train(lambda *_: network, settings, alone, groups, context).weights
    weights = weights | backbone.halved(
        {key: trained[f"encoder.{key}"] for key in network.encoder.state_dict()}
    )

    some = np.random.default_rng(context.seed).permutation(rows)[:PROBES]
    vectors = Encoder(weights, context.device).embed(texts.take(some))
    cosines = (vectors @ vectors.T)[groups[some, None] != groups[some]]
    return weights | {"unrelated_cosine": np.array([cosines.sum() / max(len(cosines), 1)])}
