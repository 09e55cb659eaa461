"""Keeps a network within its device's memory, by reading a batch in several passes."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
import torch

from competition.models.interface import Array, ModelError
from competition.models.neural.batches import Selection

NO_LIMIT = 2**20  # tokens, which is more than any batch holds
# Enough to keep a GPU busy with a pretrained network, and few enough for two workers to share it.
PRETRAINED_TOKENS_ON_GPU = 8192

Result = TypeVar("Result")


class TokenBudget:
    """The most tokens that a network reads in one pass. Its activations grow with them."""

    def __init__(self, tokens: int) -> None:
        self.tokens = tokens

    def split(self, rows: Selection, tokens_a_row: int) -> list[Selection]:
        """Split a training batch into passes of about equal size, each of at least one row."""
        passes = max(math.ceil(len(rows) * tokens_a_row / self.tokens), 1)
        size = math.ceil(len(rows) / passes)
        return [rows[start : start + size] for start in range(0, len(rows), size)]

    def rows_that_fit(self, widths: Array) -> int:
        """Count the rows of one pass, at least one. Its first n rows pad to `widths[n - 1]`."""
        return max(int((np.arange(1, len(widths) + 1) * widths <= self.tokens).sum()), 1)

    def retrying(self, work: Callable[[], Result]) -> Result:
        """Call `work`, which keeps to the budget. If memory runs out, halve that and try again."""
        while self.tokens > 1:
            try:
                return work()
            except torch.OutOfMemoryError:
                self.tokens //= 2
        return work()


@contextmanager
def explain_memory() -> Iterator[None]:
    """For what no smaller batch can fix, such as weights that do not fit."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise ModelError(
            "the GPU has too little free memory for this network. Close other programs that use "
            "it, choose a smaller network, or pass --device cpu; finished work is cached"
        ) from error
