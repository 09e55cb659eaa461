"""Wording: how each question of a pair reads beside the other question's other partners.

A pair that is closer in wording than a question's other pairs is more often a duplicate.
"""

import numpy as np
import pyarrow as pa
from scipy import sparse

from competition.features import bags
from competition.features.arrays import Array, Columns
from competition.features.compiled import compiled, in_blocks
from competition.features.corpus import Corpus
from competition.features.graph.graph import Graph

BUCKETS = 1 << 20  # that words are hashed into
TEXTS_AT_ONCE = 200_000

# With as many pairs each, the texts' hashes decide which is which.
SIDES = {"busier": "the question with more pairs", "quieter": "the question with fewer pairs"}
MEASURES = {
    "across": "Mean TF-IDF cosine between the other partners of {} and its mate in this pair",
    "over_across": "The pair's cosine, less the mean between the other partners of {} and its mate",
    "over_usual": "The pair's cosine, less the mean between {} and its other partners",
}
MEANINGS = {
    f"{side}_{measure}": meaning.format(question)
    for side, question in SIDES.items()
    for measure, meaning in MEASURES.items()
}


class Wording:
    def __init__(self, graph: Graph, texts: pa.ChunkedArray) -> None:
        """`texts` are the pairs' first questions, and then their second ones."""
        self.graph = graph
        # Two questions that are paired only with each other need no vectors.
        nodes = np.unique(graph.ends[:, (graph.degree[graph.ends] > 1).any(axis=0)])
        vectors = _tfidf(texts.take(graph.first_mention[nodes]).combine_chunks())
        row_of_node = np.full(graph.size, -1, np.int32)
        row_of_node[nodes] = np.arange(len(nodes))

        self._cosines, self._across_sums = np.zeros((2, *graph.ends.shape), np.float32)
        links = graph.offsets, graph.neighbours, graph.edges
        words = row_of_node, vectors.indptr, vectors.indices, vectors.data
        in_blocks(_compare, graph.size, *links, *words, self._cosines, self._across_sums)
        self._cosine_sums = np.bincount(graph.ends.ravel(), self._cosines.ravel(), graph.size)

    def compute(self, rows: Array) -> Columns:
        """A value is missing where the question has no other partner."""
        graph = self.graph
        edges = self.graph.edge_of_pair[rows]
        pairs = np.array([graph.first[rows], graph.second[rows]])
        busier_ends = graph.degree[pairs].argmax(axis=0)
        columns = {name: np.full(len(rows), np.nan, np.float32) for name in MEANINGS}
        for side, ends in zip(SIDES, (busier_ends, 1 - busier_ends), strict=True):
            nodes = np.choose(ends, pairs)
            present = (graph.degree[nodes] > 1) & (edges >= 0)
            nodes = nodes[present]
            places = (ends[present], edges[present])
            others = graph.degree[nodes] - 1
            cosines = self._cosines[places]
            across = self._across_sums[places] / others
            usual = (self._cosine_sums[nodes] - cosines) / others
            columns[f"{side}_across"][present] = across
            columns[f"{side}_over_across"][present] = cosines - across
            columns[f"{side}_over_usual"][present] = cosines - usual
        return columns


def _tfidf(texts: pa.Array) -> sparse.csr_array:
    """Unit vectors of each text's distinct words, weighted by their IDF among these texts."""
    no_pairs = np.empty(0, int)
    blocks = [sparse.csr_array((0, BUCKETS), dtype=bool)]
    for start in range(0, len(texts), TEXTS_AT_ONCE):
        bag = bags.words(Corpus(texts[start : start + TEXTS_AT_ONCE], no_pairs, no_pairs))
        buckets = (bag.hashes % BUCKETS).astype(np.int32)[bag.terms]
        present = np.ones(len(buckets), bool)
        shape = (len(bag.offsets) - 1, BUCKETS)
        blocks.append(sparse.csr_array((present, buckets, bag.offsets.astype(np.int32)), shape))
        blocks[-1].sum_duplicates()
    vectors = sparse.vstack(blocks, "csr")
    idf = bags.smoothed_idf(np.bincount(vectors.indices, minlength=BUCKETS), len(texts))
    lengths = np.sqrt(vectors @ (idf**2).astype(np.float32))
    vectors.data = idf.astype(np.float32)[vectors.indices] / lengths.repeat(np.diff(vectors.indptr))
    return vectors


@compiled()
def _compare(
    start: int,
    stop: int,
    offsets: Array,
    neighbours: Array,
    edges: Array,
    row_of_node: Array,
    word_offsets: Array,
    words: Array,
    values: Array,
    cosines: Array,
    across_sums: Array,
) -> None:
    """Fill the last two, which are [end, edge].

    Each node's partners' vectors are summed once, so a hub costs no more than its edges do.
    """

    def places(node: int) -> range:
        return range(word_offsets[row_of_node[node]], word_offsets[row_of_node[node] + 1])

    own, summed = np.zeros(BUCKETS), np.zeros(BUCKETS)
    for node in range(start, stop):
        if row_of_node[node] < 0:
            continue
        partners = neighbours[offsets[node] : offsets[node + 1]]
        for place in places(node):
            own[words[place]] = values[place]
        for partner in partners:
            for place in places(partner):
                summed[words[place]] += values[place]

        for slot in range(offsets[node], offsets[node + 1]):
            end = int(node > neighbours[slot])
            edge = edges[slot]
            for place in places(neighbours[slot]):
                word, value = words[place], values[place]
                cosines[end, edge] += value * own[word]
                across_sums[end, edge] += value * (summed[word] - value)

        for place in places(node):
            own[words[place]] = 0
        for partner in partners:
            for place in places(partner):
                summed[words[place]] = 0
