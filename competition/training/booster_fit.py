"""A stack's training rows, and one booster's fit on one fold of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from competition.models.interface import Array, Columns
from competition.models.stacking.boosters import Rows
from competition.models.stacking.stack import MEMBERS, assemble
from competition.runtime.cache import Cache, Entry
from competition.runtime.code_digests import code_digest
from competition.runtime.digests import digest


@dataclass(frozen=True)
class StackData:
    names: list[str]
    # All rows' columns while a fold, or None, is held out. Only known features vary with it.
    columns: Callable[[int | None], Columns]
    key: str  # a digest of the data behind the columns. Studies are named after it
    labels: Array
    folds: Array
    labelled_count: int  # later rows are easy pairs, which are learned from but never measured
    code: str = ""  # a digest of the code behind any columns that `key` does not hold whole
    trainable: Array | bool = True

    def learning_from(self, rows: Array) -> "StackData":
        return replace(self, trainable=rows, key=digest(self.key, rows))

    def measured(self, fold: int) -> Array:
        return np.flatnonzero(self.folds[: self.labelled_count] == fold)

    def rows(self, fold: int | None, chosen: Array | slice) -> Rows:
        return Rows(assemble(self.names, self.columns(fold), chosen), self.labels[chosen])


class BoosterFit(NamedTuple):
    model: Array
    curve: Array
    out_of_fold: Array


def fit_booster(
    data: StackData,
    booster: str,
    settings: Any,
    fold: int | None,
    seed: int,
    cache: Cache,
    device: str,
) -> BoosterFit:
    """Fit with one fold held out, or on all rows if `fold` is None."""
    kind = MEMBERS[booster]

    def fit() -> Entry:
        if fold is None:
            boosted = kind.fit(settings, data.rows(None, slice(None)), None, seed, device)
            return BoosterFit(boosted.model, boosted.curve, np.empty(0))._asdict()
        learned = data.rows(fold, np.flatnonzero((data.folds != fold) & data.trainable))
        held_out = data.rows(fold, data.measured(fold))
        boosted = kind.fit(settings, learned, held_out, seed, device)
        logits = kind(boosted.model.tobytes()).logits(held_out.inputs)
        return BoosterFit(boosted.model, boosted.curve, logits)._asdict()

    inputs = data.key, data.code, data.names, data.labels, data.folds, data.labelled_count
    key = digest(code_digest(__name__), inputs, settings, seed)
    name = f"{booster}-{'all' if fold is None else f'fold{fold}'}-{key}"
    return BoosterFit(**cache.fetch(name, fit))
