"""What a base model is given, and what it must offer."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, Protocol

import numpy as np
import numpy.typing as npt
import pyarrow as pa
from pydantic import BaseModel, ConfigDict

if TYPE_CHECKING:
    from optuna import Trial

Array = npt.NDArray[Any]
Weights = dict[str, Array]
Columns = dict[str, Array]


class ModelError(Exception):
    """A model cannot work with its settings. The message says what to change."""


class StrictSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


@dataclass(frozen=True)
class TokenisedPairs:
    """Tokenised pairs. Question `i` is `tokens[offsets[i]:offsets[i + 1]]`."""

    texts: pa.Array
    tokens: Array  # indices into the four `word_` arrays
    offsets: Array
    word_rows: Array  # row in the vectors, commonest words first; -1 if there is none
    word_hashes: Array
    word_stems: Array
    word_idf: Array
    first: Array
    second: Array

    def __len__(self) -> int:
        return len(self.first)

    def take(self, rows: Array) -> "TokenisedPairs":
        return replace(self, first=self.first[rows], second=self.second[rows])


class Checkpoint(Protocol):
    """Where one fit keeps its state while it trains."""

    def load(self) -> bytes | None: ...

    def save(self, write_state: Callable[[BinaryIO], object]) -> None: ...


@dataclass(frozen=True)
class Context:
    """What a fit needs besides its pairs and labels."""

    vectors: Array
    seed: int
    device: str
    on_progress: Callable[[float], None] = lambda fraction_done: None
    checkpoint: Checkpoint | None = None
    backbone: Weights = field(default_factory=dict)  # the pretrained weights to start from
    earlier_fit: Weights = field(default_factory=dict)  # of that backbone, to go on training
    watched: tuple[TokenisedPairs, Array] | None = (
        None  # held-out pairs and labels, only ever measured
    )
    # Held while a network trains, so that two never fill one GPU's memory together.
    sole_use_of_device: Callable[[], AbstractContextManager[None]] = nullcontext


class Fitted(NamedTuple):
    weights: Weights
    curve: Array  # the training loss over time; empty if the model has none
    held_out_curve: Array = np.empty(0)  # the watched pairs' log loss after each epoch


# Returns logits of shape [fit, pair].
Scorer = Callable[[TokenisedPairs], Array]


class BaseModelModule(Protocol):
    """A base model is a module with these four names."""

    @property
    def Settings(self) -> type[StrictSettings]: ...

    @property
    def fit(self) -> Callable[[Any, TokenisedPairs, Array, Context], Fitted]:
        """Train, given settings, pairs and their labels."""

    @property
    def load(self) -> Callable[[Any, list[Weights], Array, str], Scorer]:
        """Make one scorer of several fits, given settings, the fits, word vectors and a device."""

    def search_space(self, trial: "Trial") -> None:
        """Suggest values under the names of the settings."""
