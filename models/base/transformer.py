"""A cross-encoder: a pretrained network, fine-tuned on both questions as one input."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pyarrow.compute as pc
import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from scipy.special import logit
from torch import Tensor, nn

from competition.models.base import ngram
from competition.models.interface import Array, Context, Fitted, Scorer, TokenisedPairs, Weights
from competition.models.neural.batches import Batch
from competition.models.neural.isolation import building
from competition.models.neural.layers import masked_sum
from competition.models.neural.memory import PRETRAINED_TOKENS_ON_GPU
from competition.models.neural.network import Network, TrainingSettings
from competition.models.neural.scoring import scorer
from competition.models.neural.training import train
from competition.models.pretrained import backbone

if TYPE_CHECKING:
    from optuna import Trial


WATCHED_PAIRS = 500
# A pair is uncertain if `ngram`'s probability is at least this far from 0 and 1.
UNCERTAIN_MARGIN = 0.1
PADDING_PLACE = 5  # after [CLS], one question, [SEP], the other and [SEP]
CLOSING_QUESTION_MARK = r"([\pL\pN])\?$"  # after a sign or a space, it may be what is asked about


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
    uncertain_pairs: bool = False  # spend `most_pairs` on those that word overlap cannot decide
    frozen_share: float = Field(0.0, ge=0, lt=1)  # of the layers, from the lowest, are not tuned
    question_marks: bool = True  # read the one that ends a question
    bfloat16_on_cpu: bool = False  # also score in it, with `mixed_precision`


class PairClassifier(Network):
    """Reads [CLS] one question [SEP] the other [SEP] through the backbone."""

    cpu_scoring_pairs = 32
    gpu_scoring_tokens = PRETRAINED_TOKENS_ON_GPU
    gpu_training_tokens = 4096  # leaves a 6 GB GPU room for its other worker
    cpu_training_tokens = 1000  # a GPU says when its memory runs out, and a CPU does not
    joins_questions = True

    def __init__(
        self, settings: Settings, encoder: Any, tokenizer: Any, classes: Array | None = None
    ) -> None:
        """With `classes`, the encoder has an entailment head, and entailment means duplicate."""
        super().__init__()
        self.settings = settings
        self.encoder = encoder
        backbone.freeze_lower_layers(encoder, settings.frozen_share)
        if settings.tune_vectors:
            encoder.get_input_embeddings().requires_grad_()
        else:
            backbone.freeze_token_vectors(encoder)
        for layer in encoder.modules():
            if isinstance(layer, nn.Dropout):
                layer.p = settings.dropout
        self.classes = [] if classes is None else classes.tolist()
        if not self.classes:
            with building():  # every fit starts from one head, so their weights can be averaged
                self.classify = nn.Linear(encoder.config.hidden_size, 1)
        self.uses_types = getattr(encoder.config, "type_vocab_size", 0) > 1
        # Each backbone has its own special tokens, as in [CLS] a [SEP] b [SEP].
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
        logits = self.read(*self.join(batch, batch.swapped))
        if self.training or not self.settings.both_orders:
            return logits
        return (logits + self.read(*self.join(batch, ~batch.swapped))) / 2

    def join(self, batch: Batch, b_first: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return ids, mask and segments, each [batch, length], with all padding at the end."""
        opening, middle, closing = (
            self.get_buffer(name).expand(len(b_first), -1)
            for name in ("opening", "middle", "closing")
        )
        ids = torch.cat([opening, batch.a.words, middle, batch.b.words, closing], dim=1)

        # Number the five parts in the order in which they are read, and sort the tokens by that.
        place_of_a = 1 + 2 * b_first[:, None]
        places = [
            torch.zeros_like(opening),
            place_of_a.where(batch.a.mask, PADDING_PLACE),
            torch.full_like(middle, 2),
            (4 - place_of_a).where(batch.b.mask, PADDING_PLACE),
            torch.full_like(closing, 4),
        ]
        length = batch.longest_pair + sum(part.shape[1] for part in (opening, middle, closing))
        length = max(length, 1)  # a decoder that was stored by version 0.6 has no special tokens
        place, order = (one[:, :length] for one in torch.cat(places, 1).sort(dim=1, stable=True))
        return ids.gather(1, order), (place < PADDING_PLACE).long(), (place > 2).long()

    def read(self, ids: Tensor, mask: Tensor, segments: Tensor) -> Tensor:
        types = {"token_type_ids": segments} if self.uses_types else {}
        output = self.encoder(input_ids=ids, attention_mask=mask, **types)
        if self.classes:
            entailment, *others = (output.logits[:, index].float() for index in self.classes)
            return entailment - torch.stack(others).logsumexp(dim=0)
        states = output.last_hidden_state
        mean = masked_sum(states, mask) / mask.sum(dim=1, keepdim=True).clamp(min=1)
        logits: Tensor = self.classify(mean).squeeze(1)
        return logits


def fit(settings: Settings, pairs: TokenisedPairs, labels: Array, context: Context) -> Fitted:
    if 0 < settings.most_pairs < len(labels):
        rows = _training_rows(settings, pairs, labels, context)
        pairs = pairs.take(rows)
        labels = labels[rows]
    tokenizer = backbone.load_tokenizer(context.backbone)
    network = _to_train(settings, context, tokenizer)
    pieces = in_word_pieces(pairs, tokenizer, settings)
    if context.watched:
        rows = np.arange(len(context.watched[1]))[:WATCHED_PAIRS]
        watched = in_word_pieces(context.watched[0].take(rows), tokenizer, settings)
        context = replace(context, watched=(watched, context.watched[1][rows]))
    fitted = train(lambda *_: network, settings, pieces, labels, context)
    description = {key: one for key, one in context.backbone.items() if key in backbone.DESCRIPTION}
    return fitted._replace(weights=backbone.halved(fitted.weights) | description)


def _to_train(settings: Settings, context: Context, tokenizer: Any) -> PairClassifier:
    """Build the network with the weights that training starts from."""
    with building():
        if context.earlier_fit:
            network = _untrained(settings, context.earlier_fit, tokenizer)
            backbone.copy_weights(context.earlier_fit, network)
        else:
            classes = context.backbone.get(backbone.ENTAILMENT_CLASSES)
            encoder = backbone.load_network(context.backbone)
            network = PairClassifier(settings, encoder, tokenizer, classes)
    backbone.use_plain_attention(network.encoder)
    return network


def _training_rows(
    settings: Settings, pairs: TokenisedPairs, labels: Array, context: Context
) -> Array:
    """Choose `most_pairs` of the given rows at random, with the uncertain ones first if asked."""
    rows = np.random.default_rng(context.seed).permutation(len(labels))
    halves = np.array_split(rows, 2)
    if settings.uncertain_pairs and all(np.ptp(labels[half]) for half in halves):
        # The run's own `ngram` has seen the fold that this fit holds out, so train another here.
        logits = np.empty(len(labels))
        ngram_settings = ngram.Settings()
        for learned, judged in (halves, halves[::-1]):
            weights = ngram.fit(
                ngram_settings, pairs.take(learned), labels[learned], context
            ).weights
            score = ngram.load(ngram_settings, [weights], context.vectors, "cpu")
            logits[judged] = score(pairs.take(judged))[0]
        uncertain = np.abs(logits) < logit(1 - UNCERTAIN_MARGIN)
        rows = rows[np.argsort(~uncertain[rows], kind="stable")]
    return rows[: settings.most_pairs]


def load(settings: Settings, fits: list[Weights], vectors: Array, device: str) -> Scorer:
    tokenizer = backbone.load_tokenizer(fits[0])

    def build(*_: object) -> Network:
        return _untrained(settings, fits[0], tokenizer)

    score = scorer(build, settings, fits, vectors, device, settings.bfloat16_on_cpu)
    return lambda pairs: score(in_word_pieces(pairs, tokenizer, settings))


def _untrained(settings: Settings, fit: Weights, tokenizer: Any) -> PairClassifier:
    """Build the network that a fit's weights belong in."""
    classes = fit.get(backbone.ENTAILMENT_CLASSES)
    return PairClassifier(settings, backbone.build_network(fit), tokenizer, classes)


def search_space(trial: "Trial") -> None:
    trial.suggest_float("learning_rate", 1e-5, 3e-4, log=True)
    trial.suggest_float("weight_decay", 0, 0.2)
    trial.suggest_int("epochs", 1, 4)


def in_word_pieces(pairs: TokenisedPairs, tokenizer: Any, settings: Settings) -> TokenisedPairs:
    """The same pairs with the backbone's token ids, which need no word table."""
    used, questions = np.unique([pairs.first, pairs.second], return_inverse=True)
    texts = pairs.texts.take(used)
    if not settings.question_marks:
        texts = pc.replace_substring_regex(texts, CLOSING_QUESTION_MARK, r"\1")
    tokens, offsets = backbone.word_pieces(tokenizer, texts, settings.max_tokens)
    first, second = questions.reshape(2, -1)
    return replace(pairs, tokens=tokens, offsets=offsets, first=first, second=second)
