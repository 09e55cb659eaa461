"""Questions as nodes and pairs as edges."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from competition.features.arrays import Array, Columns, both_sides


class Graph:
    """A simple graph: a repeated pair is one edge, and a question beside itself is none.

    Nodes are numbered by the hash of their text, so nothing depends on the order of the rows.
    Each row's `first` node is the one with the lower number, whichever question stood first.
    """

    def __init__(self, first_hashes: Array, second_hashes: Array) -> None:
        mentions = np.append(first_hashes, second_hashes)
        hashes, self.first_mention, nodes = np.unique(
            mentions, return_index=True, return_inverse=True
        )
        self.size = len(hashes)
        as_given = nodes.astype(np.int32).reshape(2, -1)
        self.first, self.second = np.sort(as_given, axis=0)
        self.is_swapped = as_given[0] > as_given[1]
        distinct = self.first != self.second
        keys, edges = np.unique(self.key(self.first, self.second)[distinct], return_inverse=True)
        self.edge_of_pair = np.full(len(distinct), -1, np.int32)
        self.edge_of_pair[distinct] = edges
        self.ends = np.array(np.divmod(keys, self.size), np.int32)  # [2, edge]

        numbered = self.matrix(np.arange(1, len(keys) + 1, dtype=np.int32))
        self.offsets = numbered.indptr
        self.neighbours = numbered.indices
        self.edges = numbered.data - 1  # beside `neighbours`
        self.degree = np.diff(self.offsets)

    @property
    def cache_key(self) -> list[Array]:
        """All that the graph is made from."""
        return [self.first, self.second, self.is_swapped]

    def as_given(self, rows: Array) -> Array:
        """Return the nodes of these rows' question1 and question2, [2, row]."""
        ends = np.array([self.first[rows], self.second[rows]])
        return np.where(self.is_swapped[rows], ends[::-1], ends)

    def edges_among(self, rows: Array) -> Array:
        """Return a mask of the edges that these rows hold."""
        edges = self.edge_of_pair[rows]
        is_held = np.zeros(self.ends.shape[1], bool)
        is_held[edges[edges >= 0]] = True
        return is_held

    @cached_property
    def lower_first_share(self) -> Array:
        """For each edge: 1 if its lower node stands first, 0 if second, and 0.5 if both occur."""
        forwards = self.edges_among(~self.is_swapped).astype(np.float32)
        return np.asarray(forwards / (forwards + self.edges_among(self.is_swapped)))

    def key(self, one: Array, other: Array) -> Array:
        """One number for each unordered pair of nodes."""
        key: Array = np.minimum(one, other).astype(np.int64) * self.size + np.maximum(one, other)
        return key

    def matrix(self, values: Array) -> sparse.csr_array:
        """The symmetric adjacency matrix with one value for each edge, its rows sorted."""
        half = sparse.csr_array((values, tuple(self.ends)), shape=(self.size, self.size))
        return (half + half.T).sorted_indices()

    def components(self, ends: Array) -> Array:
        """Number each node's component, with only these edges, [2, edge]."""
        links = sparse.coo_array((np.ones(ends.shape[1], bool), tuple(ends)), (self.size,) * 2)
        return np.asarray(csgraph.connected_components(links, directed=False)[1])

    def edge_means(self, rows: Array, values: Array, elsewhere: Array | float) -> Array:
        """For each edge, the mean of its values among these rows."""
        edges = self.edge_of_pair[rows] + 1
        count = self.ends.shape[1] + 1
        totals = np.bincount(edges, values, count)
        counts = np.bincount(edges, minlength=count)
        return np.where(counts[1:] > 0, totals[1:] / counts[1:].clip(min=1), elsewhere)

    def sides(self, name: str, per_node: Array, rows: Array) -> Columns:
        return both_sides(name, per_node[self.first[rows]], per_node[self.second[rows]])
