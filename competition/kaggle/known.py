"""The training rows' features from labels, which differ for each fold that is held out."""

from typing import NamedTuple

from competition.features.arrays import Array, Columns
from competition.features.graph import from_labels
from competition.features.graph.graph import Graph
from competition.runtime.compute import Compute
from competition.runtime.jobs import Task
from competition.runtime.scheduling import Needs

BYTES_AN_EDGE = 1000  # at a job's peak, by estimate


class LabelledGraph(NamedTuple):
    graph: Graph  # the training pairs are its first rows
    weights: Array  # of its edges
    labels: Array
    folds: Array


def known_features(labelled: LabelledGraph, compute: Compute) -> dict[int | None, Columns]:
    """Return the columns for each held-out fold, and under None those for a fit on all rows."""
    held_out = [*range(int(labelled.folds.max()) + 1), None]
    needs = Needs(BYTES_AN_EDGE * len(labelled.weights), gpu=False)
    found = compute.for_short_jobs(len(labelled.labels)).map(
        "known", _without_fold, labelled, held_out, needs
    )
    return dict(zip(held_out, found, strict=True))


def _without_fold(labelled: LabelledGraph, fold: int | None, task: Task) -> Columns:
    return from_labels.by_fold(*labelled, fold)
