"""Structure: the shape of the graph around a pair, with no labels and no text."""

import numpy as np

from competition.features.arrays import Array, Columns, both_meanings, ratio
from competition.features.compiled import compiled, in_blocks
from competition.features.graph.graph import Graph
from competition.features.graph.triangles import count_triangles

DAMPING = 0.85
PAGERANK_STEPS = 60

MEANINGS = {
    **both_meanings(
        {
            "degree": "Questions that this one is paired with",
            "core": "k-core number",
            "neighbour_degree": "Mean degree of the question's partners",
            "pagerank": "PageRank, scaled to a mean of 1",
        }
    ),
    "common_neighbours": "Questions paired with both",
    "neighbour_jaccard": "Jaccard similarity of the two sets of other partners",
    "neighbour_coverage": "Common neighbours over the smaller set of other partners",
    "adamic_adar": "Common neighbours, each weighted by 1 / log of its degree",
    "clique": "Size of the largest clique that holds the pair",
    "component_size": "Questions in the pair's connected component",
    "component_density": "Edges for each question in the pair's component",
}


class Structure:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        adjacency = graph.matrix(np.ones(graph.ends.shape[1], np.float32))
        degree = graph.degree.astype(np.float32)
        pagerank = np.ones_like(degree)
        reciprocal = ratio(np.ones_like(degree), degree)
        for _ in range(PAGERANK_STEPS):
            pagerank = 1 - DAMPING + DAMPING * (adjacency @ (pagerank * reciprocal))
        self.per_node = {
            "degree": degree,
            "core": _core_numbers(graph.offsets, graph.neighbours),
            "neighbour_degree": ratio(adjacency @ degree, degree),
            # Rounding noise would tell the trees about nodes that are in fact alike.
            "pagerank": pagerank.round(3),
        }
        self.component = graph.components(graph.ends)
        self.sizes = np.bincount(self.component)
        self.densities = np.bincount(self.component, degree) / 2 / self.sizes

    def compute(self, rows: Array) -> Columns:
        graph = self.graph
        first, second = graph.first[rows], graph.second[rows]
        columns: Columns = {}
        for name, values in self.per_node.items():
            columns |= graph.sides(name, values, rows)
        counts = np.zeros((3, len(rows)), np.float32)
        in_blocks(
            count_triangles, len(rows), graph.offsets, graph.neighbours, first, second, counts
        )
        common, adamic_adar, clique = counts
        fewer, more = columns["degree_min"] - 1, columns["degree_max"] - 1
        return columns | {
            "common_neighbours": common,
            "neighbour_jaccard": ratio(common, fewer + more - common),
            "neighbour_coverage": ratio(common, fewer),
            "adamic_adar": adamic_adar,
            "clique": clique,
            "component_size": self.sizes[self.component[first]],
            "component_density": self.densities[self.component[first]],
        }


@compiled()
def _core_numbers(offsets: Array, neighbours: Array) -> Array:
    """Peel off the nodes of degree k or less, for k = 0, 1, 2..."""
    degree = np.diff(offsets)
    core = np.full(len(degree), -1, np.int32)
    left = np.arange(len(degree))
    while len(left):
        k = degree[left].min()
        peeled = list(left[degree[left] == k])
        while peeled:
            node = peeled.pop()
            core[node] = k
            for other in neighbours[offsets[node] : offsets[node + 1]]:
                degree[other] -= 1
                if degree[other] == k:
                    peeled.append(other)
        left = left[core[left] < 0]
    return core
