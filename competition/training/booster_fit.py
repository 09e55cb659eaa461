"""A stack's training rows, and one booster's fit on one fold of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, TypedDict

import numpy as np

from competition.features.arrays import Feature
from competition.models.interface import Array, Columns
from competition.models.stacking.boosters import Rows
from competition.models.stacking.stack import MEMBERS, assemble
from competition.runtime.cache import cache_key
from competition.runtime.compute import Compute


class LabelFeatures(Protocol):
    """Features made from other rows' labels, which therefore vary with the held-out fold."""

    def columns(self, held_out_fold: int | None) -> Columns: ...


@dataclass(frozen=True)
class StackData:
    features: list[Feature]
    fixed_columns: Columns
    labels: Array
    folds: Array
    labelled_count: int  # later rows are easy pairs, which are learned from but never measured
    label_features: LabelFeatures | None = None
    trainable: Array | bool = True  # a mask of the rows that a fold's fit may learn from
    start_from: str | None = None  # the logit that the linear member only corrects

    @property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @property
    def anchor(self) -> int | None:
        return self.names.index(self.start_from) if self.start_from in self.names else None

    @property
    def fold_numbers(self) -> range:
        return range(int(self.folds.max()) + 1)

    @cached_property
    def cache_key(self) -> str:
        used = [(name, self.fixed_columns.get(name)) for name in self.names]
        rows = self.labels, self.folds, self.labelled_count, self.trainable, self.anchor
        return cache_key(used, rows, self.label_features)

    def columns(self, held_out_fold: int | None = None) -> Columns:
        varying = self.label_features.columns(held_out_fold) if self.label_features else {}
        return self.fixed_columns | varying

    def held_out_rows(self, fold: int) -> Array:
        return np.flatnonzero(self.folds[: self.labelled_count] == fold)

    def training_set(self, fold: int | None) -> Rows:
        """The rows outside this fold, or all rows if `fold` is None."""
        rows = np.flatnonzero((self.folds != fold) & self.trainable)
        return Rows(assemble(self.names, self.columns(fold), rows), self.labels[rows], self.anchor)

    def held_out_set(self, fold: int) -> Rows:
        rows = self.held_out_rows(fold)
        return Rows(assemble(self.names, self.columns(fold), rows), self.labels[rows])


class BoosterFit(TypedDict):
    model: Array
    held_out_curve: Array
    held_out_logits: Array


def fit_booster(
    data: StackData, booster: str, settings: Any, fold: int | None, seed: int, compute: Compute
) -> BoosterFit:
    """Fit with one fold held out, or on all rows if `fold` is None."""
    arguments = data, booster, settings, fold, seed
    return compute.cached(booster, _fit, *arguments, device=compute.booster_device)


def _fit(
    data: StackData, booster: str, settings: Any, fold: int | None, seed: int, device: str
) -> BoosterFit:
    kind = MEMBERS[booster]
    held_out = None if fold is None else data.held_out_set(fold)
    model, curve = kind.fit(settings, data.training_set(fold), held_out, seed, device)
    logits = kind(model.tobytes()).logits(held_out.inputs) if held_out else np.empty(0)
    return BoosterFit(model=model, held_out_curve=curve, held_out_logits=logits)
