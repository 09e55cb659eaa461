"""`--rows`: a miniature of the training data.

Rows drawn one by one would have no neighbours, and the question graph would tell nothing. So
connected pairs are drawn together.
"""

import numpy as np
import pandas as pd
from scipy.sparse import csgraph

from competition.features.arrays import Array, hash_strings
from competition.features.graph.graph import Graph
from competition.models.evaluation.folds import shuffled_keys
from competition.reading.groups import Grouped
from competition.reading.pairs import PairTable

FEWEST_PIECES = 20  # a large component is cut up, so that it cannot fill the sample alone
SMALLEST_PIECE = 4


def sampled(data: PairTable | Grouped, count: int, seed: int) -> PairTable | Grouped:
    """Return at most `count` of the pairs or questions, in their order."""
    if isinstance(data, Grouped):
        hashes = hash_strings(data.questions)
        rows = _drawn_pieces(np.lexsort((hashes, data.groups)), data.groups, hashes, count, seed)
        groups = np.unique(data.groups[rows], return_inverse=True)[1]
        return Grouped(data.questions.take(rows), groups)

    hashes = np.array([hash_strings(data.question1), hash_strings(data.question2)])
    graph = Graph(*hashes)
    # This order walks each component breadth first, so a run of pairs in it is connected.
    adjacency = graph.matrix(np.ones(graph.ends.shape[1], np.int8))
    places = np.argsort(csgraph.reverse_cuthill_mckee(adjacency, symmetric_mode=True)[::-1])
    earlier, later = np.sort([places[graph.first], places[graph.second]], axis=0)
    components = graph.components(graph.ends)[graph.first]
    order = np.lexsort((later, earlier, components))
    return data.take(_drawn_pieces(order, components, hashes.sum(axis=0), count, seed))


def _drawn_pieces(order: Array, components: Array, keys: Array, count: int, seed: int) -> Array:
    """Cut the rows in this `order` into pieces of one component each, and draw `count` rows.

    A piece is drawn by the key of its first row, so neither labels nor row numbers have a say.
    """
    places = pd.Series(order).groupby(components[order]).cumcount().to_numpy()
    starts_piece = places % max(count // FEWEST_PIECES, SMALLEST_PIECE) == 0
    lots = shuffled_keys(keys[order][starts_piece], seed)[starts_piece.cumsum() - 1]
    return np.sort(order[np.argsort(lots, kind="stable")][:count])
