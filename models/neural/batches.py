"""Batches of pairs of similar length, gathered on the device."""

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


class Batcher:
    """Holds all pairs on the device, so that no batch needs a copy from the host."""

    def __init__(self, pairs: TokenisedPairs, max_tokens: int, device: str) -> None:
        def on_device(array: Array) -> Tensor:
            return torch.tensor(array, device=device)

        lengths = np.diff(pairs.offsets).clip(max=max_tokens)
        swapped = lengths[pairs.first] > lengths[pairs.second]
        sides = np.where(swapped, [pairs.second, pairs.first], [pairs.first, pairs.second])
        # A few fixed shapes let a GPU reuse its kernels and memory blocks.
        step = 1 if device == "cpu" else 8
        self._widths = (-(-lengths[sides].clip(min=1) // step) * step).clip(max=max_tokens)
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

    def plan(
        self, batch_size: int, rng: np.random.Generator | None = None, by_total: bool = False
    ) -> list[tuple[Tensor, Array]]:
        """Split the pairs into batches: each one's rows and two widths.

        `rng` shuffles them. Without it, `by_total` sorts them by the two questions' total length.
        """
        widths = self._widths
        if rng is None:
            order = np.lexsort([*widths, widths.sum(axis=0)] if by_total else widths)
        else:
            # Length predicts the label, so blur it: batches of one exact length are biased.
            blurred = np.log(widths + 4) + rng.normal(0, 0.04, widths.shape)
            order = np.lexsort((blurred[0], (blurred[1] / 0.1).round()))
        starts = np.arange(0, len(order), batch_size)
        if not len(starts):
            return []
        batch_widths = np.maximum.reduceat(widths[:, order], starts, axis=1).T
        rows = torch.tensor(order, device=self.device).split(batch_size)
        batches = list(zip(rows, batch_widths, strict=True))
        return batches if rng is None else [batches[i] for i in rng.permutation(len(batches))]

    def gather(self, rows: Tensor, widths: Array) -> Batch:
        def side(index: int) -> Side:
            steps = torch.arange(int(widths[index]), device=self.device)
            mask = steps < self._lengths[index, rows, None]
            places = (self._starts[index, rows, None] + steps).where(mask, -1)
            return Side(self._tokens[places].long(), mask)

        return Batch(side(0), side(1), self._swapped[rows], self._table, self.by_word)
