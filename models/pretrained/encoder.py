"""A pretrained sentence encoder: a vector for each question, and similarities for each pair."""

from collections.abc import Iterator
from functools import cached_property
from itertools import count, takewhile
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor, nn

from competition.models.interface import Array, Columns, Weights
from competition.models.neural.isolation import building
from competition.models.neural.layers import MASKED, masked_sum
from competition.models.neural.memory import explain_memory
from competition.models.pretrained import backbone
from competition.models.pretrained.backbone import array_as_text, hidden_size
from competition.models.pretrained.network import MAX_CHARACTERS, Running, padded_places

QUESTIONS_AT_ONCE = 4096  # whose tokens' states are held while their pairs are compared
DEPTHS = {"encoder": "last layer", "encoder_inner": "layer at two thirds of the depth"}
MEANINGS = {
    f"{depth}_{name}": f"{meaning}, at the encoder's {layer}"
    for depth, layer in DEPTHS.items()
    for name, meaning in {
        "cosine": "Cosine of the mean states",
        "match_mean_min": "Mean cosine of each token's best match (the lower of the two sides)",
        "match_mean_max": "Mean cosine of each token's best match (the higher of the two sides)",
        "match_worst_min": "Cosine of the worst matched token (the lower of the two sides)",
        "match_worst_max": "Cosine of the worst matched token (the higher of the two sides)",
    }.items()
}
# No two have anything to do with each other, so they show what cosine means "unrelated".
UNRELATED = [
    "Why do cats purr?",
    "How do I file my taxes?",
    "Which planet is the largest?",
    "Can bread be frozen?",
    "Who composed this symphony?",
    "My printer keeps jamming.",
]


class Pooling(nn.Module):
    """Turns a text's token states into one unit vector, as the encoder's own files say."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        # Formats 1 and 2 name no pooling, and were trained with the mean.
        self.mode = array_as_text(weights["pooling"]) if "pooling" in weights else "mean"
        self.width = hidden_size(weights)
        self.dense = nn.Sequential()
        for number in takewhile(lambda number: f"dense{number}.weight" in weights, count()):
            weight, bias = (weights[f"dense{number}.{part}"] for part in ("weight", "bias"))
            with building():
                layer = nn.Linear(self.width, len(weight))
            layer.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
            activation = nn.Tanh() if weights[f"dense{number}.tanh"][0] else nn.Identity()
            self.dense.extend([layer.requires_grad_(False), activation])
            self.width = len(weight)
        if "truncate_dim" in weights:
            self.width = min(self.width, int(weights["truncate_dim"][0]))

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        lengths = mask.sum(dim=1)
        if self.mode == "mean":
            total = masked_sum(states, mask)
            pooled = total / lengths[:, None] if self.dense else total  # it is normalised below
        elif self.mode == "max":
            pooled = states.masked_fill(mask[..., None] == 0, MASKED).amax(dim=1)
        else:
            place = lengths - 1 if self.mode == "lasttoken" else torch.zeros_like(lengths)
            pooled = states[torch.arange(len(states), device=states.device), place]
        return nn.functional.normalize(self.dense(pooled)[:, : self.width].float(), dim=1)


class Encoder(Running):
    def __init__(self, weights: Weights, device: str) -> None:
        super().__init__(weights, device)
        self.pooling = Pooling(weights).to(device)
        self.tokenizer.enable_truncation(self.window)
        self._prefix = weights["prefix"].tobytes().decode()
        self._opening = len(self.tokenizer.encode(self._prefix.strip()).ids) - 1

    def tokens(self, texts: pa.Array) -> tuple[Array, Array]:
        """Each text's token ids with the special tokens, as a flat array and offsets."""
        cut = pc.utf8_slice_codeunits(texts, 0, MAX_CHARACTERS)
        cut = pc.utf8_lower(cut) if "lower_case" in self.weights else cut
        prefixed = pc.utf8_replace_slice(cut, 0, 0, self._prefix)
        return backbone.word_pieces(self.tokenizer, prefixed, self.window, special_tokens=True)

    @torch.inference_mode()
    def embed(self, texts: pa.Array) -> Array:
        """Unit vectors, [text, dimension]."""
        vectors = np.empty((len(texts), self.pooling.width), np.float32)
        for rows, mask, last, _ in self._read(*self.tokens(texts)):
            vectors[rows] = self.pooling(last, mask).cpu().numpy()
        return vectors

    @cached_property
    def unrelated_cosine(self) -> float:
        """The cosine of unrelated questions: near 0 for some encoders, over 0.7 for others."""
        if "unrelated_cosine" in self.weights:
            return float(self.weights["unrelated_cosine"][0])
        vectors = self.embed(pa.array(UNRELATED))
        return float((vectors @ vectors.T)[np.triu_indices(len(vectors), 1)].mean())

    def similarities(
        self, texts: pa.Array, first: Array, second: Array, in_half: bool = False
    ) -> Columns:
        """The columns in `MEANINGS`, for the pairs of these texts.

        `in_half` is for the network alone. Cosines lie close together, so they need float32.
        """
        values = np.empty((len(MEANINGS), len(first)), np.float32)
        for rows in blocks(first, second):
            used, ends = np.unique([first[rows], second[rows]], return_inverse=True)
            with explain_memory():
                values[:, rows] = self._compare(texts.take(used), ends.reshape(2, -1), in_half)
        return dict(zip(MEANINGS, values, strict=True))

    @torch.inference_mode()
    def _compare(self, texts: pa.Array, ends: Array, in_half: bool) -> Array:
        tokens, offsets = self.tokens(texts)
        width = self.network.config.hidden_size
        device = self.device
        floats: dict[str, Any] = {"dtype": torch.float32, "device": device}
        vectors = torch.empty(len(texts), self.pooling.width, **floats)
        inner_means = torch.empty(len(texts), width, **floats)
        held = torch.empty(len(tokens), len(DEPTHS), width, **floats)
        for rows, mask, last, inner in self._read(tokens, offsets, in_half):
            vectors[rows] = self.pooling(last, mask)
            inner_means[rows] = mean_state(inner, mask)
            places, real = padded_places(offsets[rows], np.diff(offsets)[rows])
            held[places[real]] = torch.stack([last, inner], dim=2)[torch.tensor(real)]
        held /= held.norm(dim=2, keepdim=True).clamp(min=1e-9)

        # Tokens are matched without the special tokens and the prefix.
        starts = offsets[:-1] + self._opening
        lengths = np.diff(offsets) - self._opening - 1
        values = np.empty((len(MEANINGS), ends.shape[1]), np.float32)
        order = np.lexsort(lengths[ends])
        for pairs in np.array_split(order, -(-len(order) // 128)):
            one, other = ends[:, pairs]
            (a, a_real), (b, b_real) = (padded_places(starts[q], lengths[q]) for q in (one, other))
            cosines = torch.einsum("pidw,pjdw->dpij", held[a], held[b])  # [depth, pair, a, b]
            masks = torch.tensor(a_real, device=device), torch.tensor(b_real, device=device)
            sides = torch.stack([_matches(cosines, *masks), _matches(cosines.mT, *masks[::-1])])
            cosine = torch.stack(
                [(unit[one] * unit[other]).sum(dim=1) for unit in (vectors, inner_means)]
            )
            low, high = sides.amin(dim=0), sides.amax(dim=0)  # [mean or worst, depth, pair]
            columns = torch.stack([cosine, low[0], high[0], low[1], high[1]], dim=1)
            values[:, pairs] = columns.flatten(0, 1).cpu().numpy()
        return values

    def _read(
        self, tokens: Array, offsets: Array, in_half: bool = False
    ) -> Iterator[tuple[Array, Tensor, Tensor, Tensor]]:
        """Yield batches of texts of similar length: their rows, mask, last and inner states."""
        for rows, mask, read in self.read(
            offsets, {"input_ids": tokens}, in_half, output_hidden_states=True
        ):
            inner = read.hidden_states[2 * (len(read.hidden_states) - 1) // 3]
            yield rows, mask, read.last_hidden_state.float(), inner.float()


def mean_state(states: Tensor, mask: Tensor) -> Tensor:
    return torch.nn.functional.normalize(masked_sum(states, mask).float(), dim=1)


def blocks(first: Array, second: Array) -> Iterator[slice]:
    """Cut pairs into runs that hold at most `QUESTIONS_AT_ONCE` distinct questions."""
    start = 0
    ahead = 25 * QUESTIONS_AT_ONCE
    while start < len(first):
        ends = np.column_stack([first[start : start + ahead], second[start : start + ahead]])
        met = np.sort(np.unique(ends, return_index=True)[1])  # where each question first stands
        count = met[QUESTIONS_AT_ONCE] // 2 if len(met) > QUESTIONS_AT_ONCE else len(ends)
        yield slice(start, start + count)
        start += count


def _matches(cosines: Tensor, own: Tensor, other: Tensor) -> Tensor:
    """The mean and the worst of each own token's best match. Both are 0 if a side is empty."""
    best = cosines.masked_fill(~other[:, None, :], -1).amax(dim=3)
    mean = (best * own).sum(dim=2) / own.sum(dim=1).clamp(min=1)
    worst = best.masked_fill(~own, 1).amin(dim=2)
    return torch.stack([mean, worst]) * (own.any(dim=1) & other.any(dim=1))
