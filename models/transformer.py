"""A pretrained encoder, tuned on both questions as one input. Needs the `transformer` extra."""

import hashlib
import json
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pyarrow as pa
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from competition.models.interface import Array, Context, Fitted, ModelError, Pairs, Scorer, Weights
from competition.models.neural.batches import Batch, Side
from competition.models.neural.layers import masked_sum
from competition.models.neural.training import Network, TrainingSettings, scorer, seeded, train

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


class CrossEncoder(Network):
    def __init__(self, encoder: Any, tokenizer: Any) -> None:
        super().__init__()
        self.encoder = encoder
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
        if self.training:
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
    encoder, tokenizer = _pretrained(settings.backbone)
    pieces = _in_word_pieces(pairs, tokenizer, settings)
    weights, curve = train(
        lambda *_: CrossEncoder(encoder, tokenizer), settings, pieces, labels, context
    )
    # With these two, scoring needs neither the hub nor the backbone's folder.
    described = {"config": encoder.config.to_json_string(), "tokenizer": tokenizer.to_str()}
    weights |= {key: np.frombuffer(text.encode(), np.uint8) for key, text in described.items()}
    return Fitted(weights, curve)


def load(settings: Settings, fits: list[Weights], vectors: Array, device: str) -> Scorer:
    transformers = _library()
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_str(fits[0]["tokenizer"].tobytes().decode())
    # These keys could name code to fetch, and a saved model must not run any.
    config = {
        key: value
        for key, value in json.loads(fits[0]["config"].tobytes()).items()
        if key != "auto_map" and "implementation" not in key
    }

    def build(*_: object) -> Network:
        architecture = transformers.AutoConfig.for_model(**config)
        encoder = transformers.AutoModel.from_config(architecture, trust_remote_code=False)
        return CrossEncoder(encoder, tokenizer)

    score = scorer(build, settings, fits, vectors, device)
    return lambda pairs: score(_in_word_pieces(pairs, tokenizer, settings))


@cache
def pretrained_digest(settings: Settings) -> str:
    """Identify the backbone by its content, or raise `ModelError` if it cannot be had."""
    encoder, tokenizer = _pretrained(settings.backbone)
    digest = hashlib.sha256(tokenizer.to_str().encode())
    for tensor in encoder.state_dict().values():
        digest.update(tensor.numpy().tobytes())
    return digest.hexdigest()


def search_space(trial: "Trial") -> None:
    trial.suggest_float("learning_rate", 1e-5, 3e-4, log=True)
    trial.suggest_float("weight_decay", 0, 0.2)
    trial.suggest_int("epochs", 1, 4)


def _library() -> Any:
    try:
        import transformers
    except ImportError as error:
        raise ModelError('it needs an extra: pip install ".[transformer]"') from error
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def _pretrained(backbone: str) -> tuple[Any, Any]:
    transformers = _library()
    try:
        with seeded(0, "cpu"):  # for the layers that a checkpoint leaves out
            encoder = transformers.AutoModel.from_pretrained(
                backbone, dtype=torch.float32, trust_remote_code=False
            )
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            backbone, trust_remote_code=False
        ).backend_tokenizer
    except (OSError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise ModelError(f"its backbone {backbone!r} cannot be loaded ({cause})") from error
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return encoder, tokenizer


def _in_word_pieces(pairs: Pairs, tokenizer: Any, settings: Settings) -> Pairs:
    """The same pairs with the backbone's token ids, which need no word table."""
    used, questions = np.unique([pairs.first, pairs.second], return_inverse=True)
    encoded = tokenizer.encode_batch_fast(
        pairs.texts.take(used).to_pylist(), add_special_tokens=False
    )
    ids = pa.array([one.ids[: settings.max_tokens] for one in encoded], pa.large_list(pa.int32()))
    first, second = questions.reshape(2, -1)
    tokens, offsets = ids.flatten().to_numpy(), ids.offsets.to_numpy()
    return replace(pairs, tokens=tokens, offsets=offsets, first=first, second=second)
