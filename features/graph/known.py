"""Known: what other pairs' labels say about a pair. `from_labels` keeps it from leaking."""

import numpy as np

from competition.features.arrays import Array, Columns, both_meanings, look_up
from competition.features.graph import predicted
from competition.features.graph.graph import Graph
from competition.features.graph.predicted import ABSENT, Predicted

MEANINGS = {
    "known_same_cluster": "Known duplicates link the two questions",
    "known_different": "Known non-duplicates between the two questions' clusters",
    "known_links": "Other pairs between the two questions' clusters",
    "known_links_mean": "Mean label, or else probability, of other pairs between the clusters",
    **both_meanings(
        {
            "known_cluster_size": "Size of the question's cluster of known duplicates",
            "known_cluster_rate": "Rate of duplicates among its cluster's labelled pairs",
            "known_duplicate_rate": "Rate of duplicates among the question's labelled pairs",
            "known_rejections": "The question's known non-duplicates",
        }
    ),
    **{
        f"known_{name}": f"{meaning}, with labels where known"
        for name, meaning in predicted.MEANINGS.items()
    },
}


class Known:
    """The features that follow from the labels of the `visible` rows, and from no others."""

    def __init__(self, graph: Graph, weights: Array, visible: Array, labels: Array) -> None:
        self.graph = graph
        # Copies of a pair count once. A pair that has both labels counts once under each.
        keys = graph.key(graph.first[visible], graph.second[visible])
        visible = visible[np.unique(2 * keys + labels[visible], return_index=True)[1]]
        labels = labels[visible]
        ends = np.array([graph.first[visible], graph.second[visible]])
        self.cluster = cluster = graph.components(ends[:, labels == 1])
        self.sizes = np.bincount(cluster)
        self.cluster_rates = _duplicate_rates(cluster[ends], labels, len(self.sizes))
        self.rates = _duplicate_rates(ends, labels, graph.size)
        self.rejections = np.bincount(ends[:, labels == 0].ravel(), minlength=graph.size)
        self.different = np.unique(graph.key(*cluster[ends[:, labels == 0]]), return_counts=True)

        self.informed = Predicted(graph, graph.edge_means(visible, labels, elsewhere=weights))
        # Between two lone questions there is no edge but the pair's own.
        clustered = (self.sizes[cluster[graph.ends]] > 1).any(axis=0)
        keys = graph.key(*cluster[graph.ends[:, clustered]])
        self.links, link, self.link_counts = np.unique(
            keys, return_inverse=True, return_counts=True
        )
        self.link_sums = np.bincount(link, self.informed.weights[clustered], len(self.links))

    def compute(self, rows: Array) -> Columns:
        graph = self.graph
        first, second = self.cluster[graph.first[rows]], self.cluster[graph.second[rows]]
        keys = graph.key(first, second)
        edges = graph.edge_of_pair[rows]
        links = (look_up(self.links, self.link_counts, keys, 0) - (edges >= 0)).clip(min=0)
        own = np.append(self.informed.weights, 0)[edges]
        link_mean = (look_up(self.links, self.link_sums, keys, 0) - own) / links.clip(min=1)
        return {
            "known_same_cluster": first == second,
            "known_different": look_up(*self.different, keys, 0),
            "known_links": links,
            "known_links_mean": np.where(links > 0, link_mean.round(4), ABSENT),
            **graph.sides("known_cluster_size", self.sizes[self.cluster], rows),
            **graph.sides("known_cluster_rate", self.cluster_rates[self.cluster], rows),
            **graph.sides("known_duplicate_rate", self.rates, rows),
            **graph.sides("known_rejections", self.rejections, rows),
            **{f"known_{name}": values for name, values in self.informed.compute(rows).items()},
        }


def _duplicate_rates(ends: Array, labels: Array, size: int) -> Array:
    counts = np.bincount(ends.ravel(), minlength=size)
    duplicates = np.bincount(ends[:, labels == 1].ravel(), minlength=size)
    return np.where(counts > 0, duplicates / counts.clip(min=1), ABSENT).astype(np.float32)
