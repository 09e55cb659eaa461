"""The graph's features that are made from labels. These leak unless they are computed by fold."""

import numpy as np

from competition.features.arrays import Array, Columns, as_float32
from competition.features.graph.direction import KnownDirection
from competition.features.graph.graph import Graph
from competition.features.graph.known import Known


class FromLabels:
    """The `known` family and part of `direction`, from the labels of the `visible` rows alone."""

    def __init__(self, graph: Graph, weights: Array, visible: Array, labels: Array) -> None:
        self.known = Known(graph, weights, visible, labels)
        self.direction = KnownDirection(graph, visible, labels)

    def compute(self, rows: Array) -> Columns:
        return as_float32(self.known.compute(rows) | self.direction.compute(rows))


def by_fold(
    graph: Graph, weights: Array, labels: Array, folds: Array, outer_fold: int | None
) -> Columns:
    """Return the features of the training rows, which come first in the graph.

    A row sees neither its own fold's labels nor the outer fold's. Hiding only its own label
    is not enough: on a hub, the duplicate rate would then fall as the label rises.
    """
    columns: Columns = {}
    for fold in np.unique(folds):
        visible = np.flatnonzero((folds != fold) & (folds != outer_fold))
        rows = np.flatnonzero(folds == fold)
        for name, values in FromLabels(graph, weights, visible, labels).compute(rows).items():
            columns.setdefault(name, np.empty(len(labels), np.float32))[rows] = values
    return columns
