"""A stack's training rows, and its boosters' fits on their folds, which are jobs for workers."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import NamedTuple, TypedDict

import numpy as np

from competition.features.arrays import Feature
from competition.models.interface import Array, Columns, StrictSettings
from competition.models.stacking.boosters import Rows
from competition.models.stacking.stack import MEMBERS, assemble
from competition.runtime.cache import cache_key
from competition.runtime.compute import Compute
from competition.runtime.jobs import Task
from competition.runtime.scheduling import Needs

# At the peak of a fit: the float32 value, with its bin and working space, or with a float64 copy.
BYTES_AN_INPUT = {"lightgbm": 10, "xgboost": 10, "linear": 14}


@dataclass(frozen=True)
class StackData:
    features: list[Feature]
    fixed_columns: Columns
    labels: Array
    folds: Array
    labelled_count: int  # later rows are easy pairs, which are learned from but never measured
    # Features made from other rows' labels, for each held-out fold, or None for no such fold.
    label_features: dict[int | None, Columns] = field(default_factory=dict)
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
        return cache_key(used, rows, list(self.label_features.values()))

    def columns(self, held_out_fold: int | None = None) -> Columns:
        return self.fixed_columns | self.label_features.get(held_out_fold, {})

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


class BoosterJob(NamedTuple):
    name: str  # of the stack's member
    settings: StrictSettings
    fold: int | None  # None is the refit on all rows
    seed: int


def fit_boosters(
    data: StackData, jobs: Sequence[BoosterJob], compute: Compute
) -> Generator[BoosterFit]:
    """Yield each job's fit. A fit for each core beats all cores on one fit, which wait for each
    other whenever another program takes one of them.
    """
    rows = len(data.labels)
    bytes_an_input = max(BYTES_AN_INPUT[job.name] for job in jobs)
    needs = Needs(bytes_an_input * rows * len(data.features), gpu=False)

    def uses_gpu(job: BoosterJob) -> bool:
        return job.name == "xgboost" and compute.booster_device == "cuda"

    for on_gpu, queue in groupby(jobs, uses_gpu):
        if on_gpu:  # it takes one fit at a time
            yield from compute.here().map("boosters", _fit, data, list(queue))
        else:
            yield from compute.for_short_jobs(rows).map("boosters", _fit, data, list(queue), needs)


def _fit(data: StackData, job: BoosterJob, task: Task) -> BoosterFit:
    kind = MEMBERS[job.name]
    held_out = None if job.fold is None else data.held_out_set(job.fold)
    model, curve = kind.fit(
        job.settings, data.training_set(job.fold), held_out, job.seed, task.device
    )
    logits = kind(model.tobytes()).logits(held_out.inputs) if held_out else np.empty(0)
    return BoosterFit(model=model, held_out_curve=curve, held_out_logits=logits)
