"""Finds the training labels that cannot all be right. Nothing is dropped or relabelled."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph

from competition.features.arrays import Array
from competition.reading.groups import both_filled, linked_groups
from competition.reading.pairs import PairTable
from competition.runtime.log import warn

BOTH_LABELS, ITSELF, CHAIN = "both labels", "differs from itself", "broken chain"
MEANINGS = {
    BOTH_LABELS: "the same pair also has the other label",
    ITSELF: "a question is labelled as different from itself",
    CHAIN: "a 0 stands between questions that a chain of 1s joins",
}
# A row names at most this many of the rows that it contradicts.
MOST_ROWS_NAMED = 50


def contradictions(pairs: PairTable) -> pd.DataFrame:
    """Return each such `row`, its `reason`, and the ids of the rows that it `contradicts`."""
    grouped, ends = linked_groups(pairs)
    (low, high), labels = np.sort(ends, axis=0).astype(np.int64), pairs.labels
    keys, is_filled = low * len(grouped.groups) + high, both_filled(pairs)
    has_both = is_filled & np.isin(keys, np.intersect1d(keys[labels == 0], keys[labels == 1]))
    is_joined = is_filled & (labels == 0) & (grouped.groups[low] == grouped.groups[high])

    both = np.flatnonzero(has_both & (low != high))
    alike = pd.Series(both).groupby([keys[both], labels[both]]).indices
    found = [(row, BOTH_LABELS, both[alike[keys[row], 1 - labels[row]]]) for row in both]
    found += [(row, ITSELF, both[:0]) for row in np.flatnonzero(is_joined & (low == high))]
    broken = np.flatnonzero(is_joined & ~has_both & (low != high))
    in_doubt = np.isin(grouped.groups[low], grouped.groups[low[broken]])
    chains = _shortest_chains(broken, np.flatnonzero(is_filled & (labels == 1) & in_doubt), ends)
    found += [(row, CHAIN, chain) for row, chain in zip(broken, chains, strict=True)]
    table = [
        (row, reason, "; ".join(pairs.ids.take(others[:MOST_ROWS_NAMED]).to_pylist()))
        for row, reason, others in found
    ]
    return pd.DataFrame(table, columns=["row", "reason", "contradicts"]).astype({"row": int})


def _shortest_chains(broken: Array, links: Array, ends: Array) -> list[Array]:
    """For each `broken` row, return the fewest of the rows in `links` that join its questions."""
    questions = np.unique(ends[:, links])
    one, other = np.searchsorted(questions, ends[:, links])
    row_between = dict(zip(map(frozenset, zip(one, other, strict=True)), links, strict=True))
    both_ways = np.append(one, other), np.append(other, one)
    graph = sparse.csr_array((np.ones(2 * len(links)), both_ways), (len(questions),) * 2)
    chains = []
    for start, end in np.searchsorted(questions, ends[:, broken]).T:
        towards_end, chain = csgraph.breadth_first_order(graph, end)[1], []
        while start != end:
            chain.append(row_between[frozenset((start, towards_end[start]))])
            start = towards_end[start]
        chains.append(np.array(chain))
    return chains


def warn_of_contradictions(found: pd.DataFrame) -> None:
    counts = found["reason"].value_counts()
    if len(found):
        kinds = "; ".join(f"in {count:,}, {MEANINGS[str(kind)]}" for kind, count in counts.items())
        warn(
            f"The labels of {len(found):,} training row(s) contradict others: {kinds}. They stay "
            "in the training, and a run's mistakes.csv lists them."
        )
