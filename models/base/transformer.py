"""A pretrained encoder, tuned on both questions as one input."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from competition.models.interface import Array, Context, Fitted, Pairs, Scorer, Weights
from competition.models.neural.batches import Batch, Side
from competition.models.neural.isolation import building
from competition.models.neural.layers import masked_sum
from competition.models.neural.scoring import scorer
from competition.models.neural.training import Network, TrainingSettings, train
from competition.models.pretrained import backbone
from competition.models.pretrained.hub import load_by_name

if TYPE_CHECKING:
    from optuna import Trial


class Settings(TrainingSettings):
    backbone: str = "intfloat/e5-small-v2"
    max_tokens: int = Field(48, ge=1, le=250)
    epochs: PositiveInt = 2
    batch_size: PositiveInt = 128
    optimiser: Literal["muon", "adam"] = "adam"
    learning_rate: PositiveFloat = 8e-5
    weight_decay: NonNegativeFloat = 0.01
    dropout: float = Field(0.1, ge=0, lt=1)
    tune_vectors: bool = True
    both_orders: bool = True
    most_pairs: NonNegativeInt = 0  # 0 for all


class CrossEncoder(Network):
    def __init__(self, settings: Settings, encoder: Any, tokenizer: Any) -> None:
        super().__init__()
        self.settings, self.encoder = settings, encoder
        encoder.get_input_embeddings().requires_grad_(settings.tune_vectors)
        for layer in encoder.modules():
            if isinstance(layer, nn.Dropout):
                layer.p = settings.dropout
        with building():  # every fit starts from one head, so their weights stay comparable
            self.classify = nn.Linear(encoder.config.hidden_size, 1)
        self.uses_types = getattr(encoder.config, "type_vocab_size", 0) > 1
        # Each backbone has its own frame, such as [CLS] a [SEP] b [SEP]. Read it off an example.
        example = tokenizer.encode("a", "a")
        start, middle = example.sequence_ids.index(0), example.sequence_ids.index(1)
        length = example.sequence_ids.count(0)
        ids = example.ids
        frame = (
            ids[:start],
            ids[start + length : middle],
            ids[middle + example.sequence_ids.count(1) :],
        )
        for name, part in zip(("opening", "middle", "closing"), frame, strict=True):
            self.register_buffer(name, torch.tensor([part], dtype=torch.long), persistent=False)

    def forward(self, batch: Batch) -> Tensor:
        forwards, backwards = self.join(batch.a, batch.b), self.join(batch.b, batch.a)
        if self.training or not self.settings.both_orders:
            return self.read(backwards.where(batch.swapped[:, None], forwards))
        return (self.read(forwards) + self.read(backwards)) / 2

    def join(self, a: Side, b: Side) -> Tensor:
        """Return ids, mask and segment as [3, batch, length], with all padding at the end."""

        def frame(name: str) -> Side:
            ids = self.get_buffer(name).expand(len(a.words), -1)
            return Side(ids, torch.ones_like(ids, dtype=torch.bool))

        parts = [frame("opening"), a, frame("middle"), b, frame("closing")]
        joined = torch.cat(
            [
                torch.stack([ids, mask.long(), torch.full_like(ids, index > 2)])
                for index, (ids, mask) in enumerate(parts)
            ],
            dim=2,
        )
        order = joined[1].argsort(dim=1, descending=True, stable=True)
        return joined.gather(2, order.expand_as(joined))

    def read(self, joined: Tensor) -> Tensor:
        ids, mask, segments = joined
        types = {"token_type_ids": segments} if self.uses_types else {}
        states = self.encoder(input_ids=ids, attention_mask=mask, **types).last_hidden_state
        mean = masked_sum(states, mask) / mask.sum(dim=1, keepdim=True).clamp(min=1)
        logits: Tensor = self.classify(mean).squeeze(1)
        return logits


def fit(settings: Settings, pairs: Pairs, labels: Array, context: Context) -> Fitted:
    if 0 < settings.most_pairs < len(labels):
        rows = np.random.default_rng(context.seed).permutation(len(labels))[: settings.most_pairs]
        pairs, labels = pairs.take(rows), labels[rows]
    network, tokenizer = (
        backbone.load_network(context.backbone),
        backbone.load_tokenizer(context.backbone),
    )
    backbone.use_plain_attention(network)
    pieces = _in_word_pieces(pairs, tokenizer, settings)
    weights, curve = train(
        lambda *_: CrossEncoder(settings, network, tokenizer), settings, pieces, labels, context
    )
    return Fitted(weights | {key: context.backbone[key] for key in ("config", "tokenizer")}, curve)


def load(settings: Settings, fits: list[Weights], vectors: Array, device: str) -> Scorer:
    tokenizer = backbone.load_tokenizer(fits[0])

    def build(*_: object) -> Network:
        return CrossEncoder(settings, backbone.build_network(fits[0]), tokenizer)

    score = scorer(build, settings, fits, vectors, device)
    return lambda pairs: score(_in_word_pieces(pairs, tokenizer, settings))


def fetch_backbone(settings: Settings) -> Weights:
    return load_by_name(settings.backbone, backbone.read_backbone)


def search_space(trial: "Trial") -> None:
    trial.suggest_float("learning_rate", 1e-5, 3e-4, log=True)
    trial.suggest_float("weight_decay", 0, 0.2)
    trial.suggest_int("epochs", 1, 4)


def _in_word_pieces(pairs: Pairs, tokenizer: Any, settings: Settings) -> Pairs:
    """The same pairs with the backbone's token ids, which need no word table."""
    used, questions = np.unique([pairs.first, pairs.second], return_inverse=True)
    tokens, offsets = backbone.word_pieces(tokenizer, pairs.texts.take(used), settings.max_tokens)
    first, second = questions.reshape(2, -1)
    return replace(pairs, tokens=tokens, offsets=offsets, first=first, second=second)
