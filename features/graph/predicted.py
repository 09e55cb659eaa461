"""Predicted: the graph with each edge weighted by how likely it is to be a duplicate."""

import numpy as np

from competition.features.arrays import Array, Columns, both_meanings, both_sides
from competition.features.compiled import compiled, in_blocks
from competition.features.graph.graph import Graph
from competition.features.graph.triangles import weigh_paths

ABSENT = -1.0

PARTNERS = {
    "partners_sum": "Summed probability of the question's other pairs",
    "partners_mean": "Mean probability of the question's other pairs",
    "partners_best": "Highest probability of the question's other pairs",
    "partners_worst": "Lowest probability of the question's other pairs",
}
PATHS = {
    "paths_sum": "Summed product of the two edges to each common neighbour",
    "paths_mean": "Mean product of the two edges to each common neighbour",
    "paths_best": "Highest product of the two edges to a common neighbour",
    "paths_gap_mean": "Mean disagreement of the two edges to each common neighbour",
    "paths_gap_most": "Largest disagreement of the two edges to a common neighbour",
    "paths_neither": "Mean chance that a common neighbour duplicates neither question",
}
MEANINGS = both_meanings(PARTNERS) | PATHS


class Predicted:
    def __init__(self, graph: Graph, weights: Array) -> None:
        """`weights` holds a probability for each edge."""
        self.graph = graph
        self.weights = weights
        self._summaries = _summarise(graph.offsets, graph.edges, weights)

    def compute(self, rows: Array) -> Columns:
        graph = self.graph
        first = graph.first[rows]
        second = graph.second[rows]
        edges = graph.edge_of_pair[rows]
        own = np.append(self.weights, np.nan)[edges].astype(np.float32)
        sides = zip(self._others(first, own), self._others(second, own), strict=True)
        paths = np.full((len(PATHS), len(rows)), ABSENT, np.float32)
        weighted = graph.offsets, graph.neighbours, graph.edges, self.weights
        in_blocks(weigh_paths, len(rows), *weighted, first, second, paths)
        columns = dict(zip(PATHS, paths, strict=True))
        for name, values in zip(PARTNERS, sides, strict=True):
            columns |= both_sides(name, *values)
        return columns

    def _others(self, nodes: Array, own: Array) -> Array:
        """Summarise each node's edges without the pair's own (NaN if it has none)."""
        total, best, next_best, worst, next_worst = self._summaries[nodes].T
        count = self.graph.degree[nodes] - ~np.isnan(own)
        total = (total - np.nan_to_num(own)).clip(min=0).round(4)  # rounding would betray `own`
        best = np.where(own == best, next_best, best)
        worst = np.where(own == worst, next_worst, worst)
        return np.where(count > 0, [total, total / count.clip(min=1), best, worst], ABSENT)


@compiled()
def _summarise(offsets: Array, edges: Array, weights: Array) -> Array:
    """For each node: the sum, the two highest and the two lowest of its edges' weights."""
    out = np.empty((len(offsets) - 1, 5), np.float32)
    for node in range(len(out)):
        total, best, next_best, worst, next_worst = 0.0, 0.0, 0.0, 1.0, 1.0
        for edge in edges[offsets[node] : offsets[node + 1]]:
            weight = weights[edge]
            total += weight
            best, next_best = max(best, weight), max(next_best, min(best, weight))
            worst, next_worst = min(worst, weight), min(next_worst, max(worst, weight))
        out[node] = total, best, next_best, worst, next_worst
    return out
