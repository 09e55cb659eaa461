"""Batches of pairs of similar length, gathered on the device."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from competition.models.interface import Array, TokenisedPairs

PAIRS_THAT_REPEAT_WORDS = 5000


class Side(NamedTuple):
    words: Tensor  # [batch, length] indices into the word table, padded at the end
    mask: Tensor  # [batch, length] true on real tokens


class WordTable(NamedTuple):
    rows: Tensor
    hashes: Tensor
    stems: Tensor
    idf: Tensor
    derived: dict[Tensor, Tensor]  # tables with a row for each word, by the weights that made them


class Batch(NamedTuple):
    """The shorter question of each pair is in `a`, which saves padding."""

    a: Side
    b: Side
    swapped: Tensor  # [batch] true where `a` is the pair's second question
    table: WordTable
    by_word: bool  # project each distinct word once, which pays on large sets
    longest_pair: int  # the most tokens that one pair's two questions have together


@dataclass(frozen=True)
class Selection:
    """Some of a `Batcher`'s pairs. Their widths stay on the host, so no sizing waits for a GPU."""

    rows: Tensor
    widths: Array  # [3, pair]: of the shorter question, of the longer, and of both without padding

    def __len__(self) -> int:
        return self.widths.shape[1]

    def __getitem__(self, part: slice) -> "Selection":
        return Selection(self.rows[part], self.widths[:, part])


class Batcher:
    """Holds all pairs on the device, so that no batch needs a copy from the host.

    A `joined` pair is read as one text, so only its total length pads a batch.
    """

    def __init__(
        self, pairs: TokenisedPairs, max_tokens: int, device: str, joined: bool = False
    ) -> None:
        def on_device(array: Array) -> Tensor:
            return torch.tensor(array, device=device)

        lengths = np.diff(pairs.offsets).clip(max=max_tokens)
        swapped = lengths[pairs.first] > lengths[pairs.second]
        sides = np.where(swapped, [pairs.second, pairs.first], [pairs.first, pairs.second])
        # A few fixed shapes let a GPU reuse a word model's kernels and memory blocks.
        step = 1 if device == "cpu" or joined else 8
        widths = (-(-lengths[sides].clip(min=1) // step) * step).clip(max=max_tokens)
        self._widths = np.vstack([widths, lengths[sides].sum(axis=0)])
        self._joined = joined
        self.device = device
        # A GPU would have to stop to count the distinct words.
        self.by_word = device == "cpu" and len(pairs) >= PAIRS_THAT_REPEAT_WORDS
        self._starts = on_device(pairs.offsets[sides])
        self._lengths = on_device(lengths[sides])
        self._swapped = on_device(swapped)
        self._tokens = on_device(np.append(pairs.tokens, np.int32(0)))  # padding may read the end
        # One spare word, for a corpus whose questions are all empty.
        self._table = WordTable(
            on_device(np.append(pairs.word_rows, -1)),
            on_device(np.append((pairs.word_hashes >> 1).astype(np.int64), 0)),
            on_device(np.append((pairs.word_stems >> 1).astype(np.int64), 0)),
            on_device(np.append(pairs.word_idf, 0).astype(np.float32)),
            {},
        )

    def __len__(self) -> int:
        return len(self._swapped)

    def shortest_first(self) -> Selection:
        """Return all pairs, in the order in which they are scored."""
        return self._select(np.lexsort(self._widths if self._joined else self._widths[:2]))

    def shuffled(self, batch_size: int, rng: np.random.Generator) -> list[Selection]:
        """Return one epoch's batches."""
        # Length predicts the label, so blur it: batches of one exact length are biased.
        blurred = np.log(self._widths[:2] + 4) + rng.normal(0, 0.04, (2, len(self)))
        pairs = self._select(np.lexsort((blurred[0], (blurred[1] / 0.1).round())))
        starts = rng.permutation(range(0, len(pairs), batch_size))
        return [pairs[start : start + batch_size] for start in starts]

    def padded_widths(self, pairs: Selection) -> Array:
        """Return the tokens in each row of a pass over the first pair, the first two, and so on."""
        a, b, together = np.maximum.accumulate(pairs.widths, axis=1)
        return np.asarray(together if self._joined else a + b)

    def gather(self, pairs: Selection) -> Batch:
        rows = pairs.rows
        *widths, longest_pair = pairs.widths.max(axis=1).tolist()

        def side(index: int) -> Side:
            steps = torch.arange(widths[index], device=self.device)
            mask = steps < self._lengths[index, rows, None]
            places = (self._starts[index, rows, None] + steps).where(mask, -1)
            return Side(self._tokens[places].long(), mask)

        return Batch(side(0), side(1), self._swapped[rows], self._table, self.by_word, longest_pair)

    def _select(self, rows: Array) -> Selection:
        return Selection(torch.tensor(rows, device=self.device), self._widths[:, rows])
