"""Structure: the shape of the graph around a pair, with no labels and no text."""

import numba
import numpy as np

from features.arrays import Array, Columns, both_meanings, ratio
from features.graph.graph import Graph, common_slots

DAMPING = 0.85
PAGERANK_STEPS = 60
# Finding the largest clique is NP-hard. Past these bounds the result is a lower bound.
CLIQUE_CANDIDATES = 62
CLIQUE_STEPS = 2000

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
        pagerank, reciprocal = np.ones_like(degree), ratio(np.ones_like(degree), degree)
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
        common, adamic_adar, clique = _triangles(graph.offsets, graph.neighbours, first, second)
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


@numba.njit(cache=True)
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


@numba.njit(cache=True, parallel=True)
def _triangles(offsets: Array, neighbours: Array, first: Array, second: Array) -> Array:
    out = np.zeros((3, len(first)), np.float32)
    for pair in numba.prange(len(first)):
        slots = common_slots(offsets, neighbours, first[pair], second[pair])
        adamic_adar = 0.0
        for slot in slots[0]:
            adamic_adar += 1 / np.log(offsets[neighbours[slot] + 1] - offsets[neighbours[slot]])
        out[0, pair], out[1, pair] = slots.shape[1], adamic_adar
        out[2, pair] = 2 + _largest_clique(offsets, neighbours, slots[0])
    return out


@numba.njit(cache=True)
def _largest_clique(offsets: Array, neighbours: Array, slots: Array) -> int:
    """Branch and bound over the nodes at `slots`, with sets of nodes as bits."""
    nodes = neighbours[slots[:CLIQUE_CANDIDATES]]
    if len(nodes) < 2:
        return len(nodes)
    linked = np.zeros(len(nodes), np.int64)  # to the later nodes only: each clique is met once
    for i, node in enumerate(nodes):
        place, end = offsets[node], offsets[node + 1]
        for j in range(i + 1, len(nodes)):
            if place < end and neighbours[place] < nodes[j]:
                place += np.searchsorted(neighbours[place:end], nodes[j])
            if place < end and neighbours[place] == nodes[j]:
                linked[i] |= 1 << j
                place += 1

    candidates = np.zeros(len(nodes) + 1, np.int64)  # for each size of the growing clique
    candidates[0] = (1 << len(nodes)) - 1
    size = best = 0
    for _ in range(CLIQUE_STEPS):
        if size + _bit_count(candidates[size]) > best:
            lowest = candidates[size] & -candidates[size]
            candidates[size] ^= lowest
            candidates[size + 1] = candidates[size] & linked[_bit_count(lowest - 1)]
            size += 1
            best = max(best, size)
        elif size:
            size -= 1
        else:
            break
    return best


@numba.njit(cache=True)
def _bit_count(bits: int) -> int:
    count = 0
    while bits:
        bits &= bits - 1
        count += 1
    return count
