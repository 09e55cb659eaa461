"""The one way to fetch, hold and run a pretrained network, whatever its role."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar, final

import numpy as np
import torch
from torch import Tensor

from competition.models.interface import Array, Weights
from competition.models.neural.hardware import with_half_precision
from competition.models.neural.memory import (
    NO_LIMIT,
    PRETRAINED_TOKENS_ON_GPU,
    TokenBudget,
    explain_memory,
)
from competition.models.neural.products import speed_up
from competition.models.pretrained import backbone
from competition.models.pretrained.hub import load_by_name
from competition.models.pretrained.sentence_files import read_sentence_steps

MAX_TOKENS = 96  # of each text, unless the weights hold another `window`
MAX_CHARACTERS = 2000  # longer texts are cut before they are tokenised


class Running:
    """A network and its tokenizer on a device. Float32 keeps a result independent of its batch."""

    def __init__(self, weights: Weights, device: str) -> None:
        self.weights = weights
        self.device = device
        with explain_memory():
            self.network = backbone.load_network(weights).eval().to(device)
        speed_up(self.network)
        self.tokenizer = backbone.load_tokenizer(weights)
        self.window = int(weights["window"][0]) if "window" in weights else MAX_TOKENS

    def read(
        self, offsets: Array, inputs: dict[str, Array], in_half: bool = False, **options: Any
    ) -> Iterator[tuple[Array, Tensor, Any]]:
        """Yield batches of similar length from ragged inputs: their rows, mask and output."""
        lengths = np.diff(offsets)
        on_cpu = self.device == "cpu"
        batch_size = 32 if on_cpu else 512
        budget = TokenBudget(NO_LIMIT if on_cpu else PRETRAINED_TOKENS_ON_GPU)

        def first_pass(batch: Array) -> tuple[Array, Tensor, Any]:
            rows = batch[: budget.rows_that_fit(lengths[batch])]
            places, real = padded_places(offsets[rows], lengths[rows])
            padded = {name: flat[places] for name, flat in inputs.items()}
            tensors = {
                name: torch.tensor(one, dtype=torch.long, device=self.device)
                for name, one in (padded | {"attention_mask": real}).items()
            }
            forward = partial(self.network, **tensors, **options)
            output = with_half_precision(forward, self.device, in_half)
            return rows, tensors["attention_mask"], output

        waiting = np.argsort(lengths, kind="stable")
        while len(waiting):
            with explain_memory():
                rows, mask, output = budget.retrying(partial(first_pass, waiting[:batch_size]))
            waiting = waiting[len(rows) :]
            yield rows, mask, output


Role = TypeVar("Role", bound=Running)


@final
@dataclass(frozen=True, eq=False)
class Pretrained:
    """A network as arrays. All that share this object share one running copy, and one file."""

    name: str
    weights: Weights
    _running: dict[object, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def fetch(cls, name: str, reads: Literal["sentences", "pairs"]) -> "Pretrained":
        """Take a name on the hub or a folder. Half precision keeps saved models small."""

        def read(folder: Path) -> Weights:
            weights = backbone.read_backbone(folder, for_pairs=reads == "pairs")
            return weights | (
                {} if reads == "pairs" else read_sentence_steps(folder, name, weights)
            )

        weights = backbone.halved(load_by_name(name, read, needs_modules=reads == "sentences"))
        # Studies are named by digests of these, in the order that each kind has always had.
        return cls(name, weights if reads == "pairs" else dict(sorted(weights.items())))

    def running(self, role: type[Role], device: str) -> Role:
        if (role, device) not in self._running:
            self._running[role, device] = role(self.weights, device)
        return self._running[role, device]

    @property
    def cache_key(self) -> Weights:
        return self.weights

    def __reduce__(self) -> tuple[object, ...]:
        return Pretrained, (self.name, self.weights)


def padded_places(starts: Array, lengths: Array) -> tuple[Array, Array]:
    """Return indices into a flat array for padded rows, [row, step], and which of them are real."""
    steps = np.arange(max(lengths.max(), 1))
    real = steps < lengths[:, None]
    return np.where(real, starts[:, None] + steps, 0), real
