"""Direction: where a pair's two questions stand in their other pairs, first or second.

Quora's two columns are not interchangeable. A question that has stood second in a non-duplicate,
and now stands first, is a duplicate unusually often. These are the only features that change when
a pair's questions are swapped.
"""

import numpy as np

from competition.features.arrays import Array, Columns
from competition.features.graph.graph import Graph


def _count_meanings(suffix: str, pairs: str) -> dict[str, str]:
    return {
        f"{question}_{place}{suffix}": f"{pairs} in which {question} stands {place}"
        for question in ("question1", "question2")
        for place in ("first", "second")
    }


MEANINGS = {
    **_count_meanings("", "Other pairs"),
    "degree_difference": "The degree of question1 minus that of question2",
    **_count_meanings("_duplicates", "Known duplicates"),
    **_count_meanings("_rejections", "Known non-duplicates"),
}


class PlaceCounts:
    """How often each question stands first and second, among some of the graph's edges."""

    def __init__(self, graph: Graph, is_counted: Array) -> None:
        """`is_counted` is a mask of the edges."""
        self.graph = graph
        self.is_counted = is_counted
        lower, higher = graph.ends[:, is_counted]
        share = graph.lower_first_share[is_counted]
        nodes = np.append(lower, higher)
        self.as_first = np.bincount(nodes, np.append(share, 1 - share), graph.size)
        self.as_second = np.bincount(nodes, np.append(1 - share, share), graph.size)

    def compute(self, rows: Array, suffix: str = "") -> Columns:
        """Count for both questions of each row, leaving out the row's own pair."""
        graph = self.graph
        edges = graph.edge_of_pair[rows]
        has_edge = edges >= 0  # a question beside itself has none
        own_count, own_share = np.zeros((2, len(rows)))
        own_count[has_edge] = self.is_counted[edges[has_edge]]
        own_share[has_edge] = graph.lower_first_share[edges[has_edge]]

        columns = {}
        for question, nodes in zip(("question1", "question2"), graph.as_given(rows), strict=True):
            share = np.where(nodes == graph.first[rows], own_share, 1 - own_share)
            columns[f"{question}_first{suffix}"] = self.as_first[nodes] - own_count * share
            columns[f"{question}_second{suffix}"] = self.as_second[nodes] - own_count * (1 - share)
        return columns


class Direction:
    """The columns that use no labels."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.counts = PlaceCounts(graph, np.ones(graph.ends.shape[1], bool))

    def compute(self, rows: Array) -> Columns:
        degree1, degree2 = self.graph.degree[self.graph.as_given(rows)]
        return self.counts.compute(rows) | {"degree_difference": degree1 - degree2}


class KnownDirection:
    """The columns that follow from the labels of the `visible` rows, and from no others."""

    def __init__(self, graph: Graph, visible: Array, labels: Array) -> None:
        self.duplicates = PlaceCounts(graph, graph.edges_among(visible[labels[visible] == 1]))
        self.rejections = PlaceCounts(graph, graph.edges_among(visible[labels[visible] == 0]))

    def compute(self, rows: Array) -> Columns:
        duplicates = self.duplicates.compute(rows, "_duplicates")
        return duplicates | self.rejections.compute(rows, "_rejections")
