"""What every network has in common: its settings, its interface, and how it reads many pairs."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from competition.models.interface import StrictSettings, TokenisedPairs
from competition.models.neural.batches import Batcher, Selection
from competition.models.neural.memory import NO_LIMIT, TokenBudget

GPU_SCORING_PAIRS = 2048


class TrainingSettings(StrictSettings):
    max_tokens: int = Field(40, ge=1, le=250)
    epochs: PositiveInt = 4
    batch_size: PositiveInt = 512
    optimiser: Literal["muon", "adam"] = "muon"
    learning_rate: PositiveFloat = 8e-3
    weight_decay: NonNegativeFloat = 0.1
    l2: NonNegativeFloat = 0.0
    mixed_precision: bool = True


class Network(nn.Module):
    """Maps a `Batch` to one logit for each pair, the same in either order of the questions."""

    cpu_scoring_pairs = 128  # a batch should fit in the CPU's cache
    # The most tokens in one pass.
    gpu_scoring_tokens = 65_536
    gpu_training_tokens = NO_LIMIT
    cpu_training_tokens = NO_LIMIT
    joins_questions = False  # it reads a pair as one text

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.binary_cross_entropy_with_logits(logits, labels)


# Makes a network from its settings and the word vectors.
Builder = Callable[[Any, Tensor], Network]


def logits_of(
    networks: Sequence[Network], pairs: TokenisedPairs, max_tokens: int, device: str
) -> Tensor:
    """Return [network, pair], for networks of one kind. A pass pads to its own longest pair."""
    kind = networks[0]
    batcher = Batcher(pairs, max_tokens, device, kind.joins_questions)
    if device == "cpu":
        is_cheap = batcher.by_word and not kind.joins_questions
        most_pairs = kind.cpu_scoring_pairs * (2 if is_cheap else 1)
        budget = TokenBudget(NO_LIMIT)
    else:
        most_pairs = GPU_SCORING_PAIRS
        budget = TokenBudget(kind.gpu_scoring_tokens)
    logits = torch.empty(len(networks), len(batcher), dtype=torch.float32, device=device)

    def read_first(candidates: Selection) -> int:
        """Read as many as one pass holds, and return their number."""
        chosen = candidates[: budget.rows_that_fit(batcher.padded_widths(candidates))]
        batch = batcher.gather(chosen)
        logits[:, chosen.rows] = torch.stack([network(batch) for network in networks]).float()
        return len(chosen)

    waiting = batcher.shortest_first()
    while len(waiting):
        waiting = waiting[budget.retrying(partial(read_first, waiting[:most_pairs])) :]
    return logits
