"""Finds the training labels that cannot all be right. Nothing is dropped or relabelled."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from competition.features.arrays import Array
from competition.features.graph.graph import Graph
from competition.features.graph.paths import shortest_paths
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
WEAK_LINK, MANY_CHAINS = "weak link", 3  # a 1 that at least this many broken chains run through


def contradictions(pairs: PairTable) -> pd.DataFrame:
    """Return each such `row`, its `reason`, and the `others` that it contradicts, as rows."""
    grouped, ends = linked_groups(pairs)
    low, high = np.sort(ends, axis=0).astype(np.int64)
    labels = pairs.labels
    is_filled = both_filled(pairs)
    keys = low * len(grouped.groups) + high
    has_both = is_filled & np.isin(keys, np.intersect1d(keys[labels == 0], keys[labels == 1]))
    is_joined = is_filled & (labels == 0) & (grouped.groups[low] == grouped.groups[high])

    both = np.flatnonzero(has_both & (low != high))
    alike = pd.Series(both).groupby([keys[both], labels[both]]).indices
    opposites = [both[alike[keys[row], 1 - labels[row]][:MOST_ROWS_NAMED]] for row in both]
    itself = np.flatnonzero(is_joined & (low == high))
    broken = np.flatnonzero(is_joined & ~has_both & (low != high))
    chains = _shortest_chains(broken, is_filled & (labels == 1), ends) if len(broken) else []
    return pd.DataFrame(
        {
            "row": np.concatenate([both, itself, broken]),
            "reason": np.repeat(list(MEANINGS), [len(both), len(itself), len(broken)]),
            "others": pd.Series([*opposites, *[both[:0]] * len(itself), *chains], dtype=object),
        }
    )


def _shortest_chains(broken: Array, is_link: Array, ends: Array) -> list[Array]:
    """For each `broken` row, return the fewest rows labelled 1 that join its questions."""
    links = np.flatnonzero(is_link & (ends[0] != ends[1]))
    graph = Graph(*ends[:, links])
    row_of_edge = np.empty(graph.ends.shape[1], np.int64)
    row_of_edge[graph.edge_of_pair] = links
    starts, stops = np.searchsorted(np.unique(ends[:, links]), ends[:, broken])
    edges, offsets = shortest_paths(graph.offsets, graph.neighbours, graph.edges, starts, stops)
    return np.split(row_of_edge[edges], offsets[1:-1])


def with_culprits_first(found: pd.DataFrame, losses: Array) -> pd.DataFrame:
    """Add each 1 that many broken chains share, and put the likeliest wrong labels first.

    A label is the more suspect, the more the model doubts it and the more rows it contradicts.
    """
    broken = found[found["reason"] == CHAIN]
    steps = broken.explode("others").dropna().astype({"others": int})
    zeros_of_link = steps.groupby("others")["row"].indices
    shared = {link: places for link, places in zeros_of_link.items() if len(places) >= MANY_CHAINS}
    zeros = steps["row"].to_numpy()
    links = pd.DataFrame(
        {
            "row": np.array(list(shared), int),
            "reason": WEAK_LINK,
            "others": pd.Series([zeros[places] for places in shared.values()], dtype=object),
        }
    )
    rows = pd.concat([found, links[~links["row"].isin(found["row"])]], ignore_index=True)
    is_link = rows["reason"] == WEAK_LINK
    suspicion = losses[rows["row"]] + np.log(
        rows["others"].map(len).where(is_link, 1).astype(float)
    )
    # Those of the first two kinds are certain, and a pair's two labels stay side by side.
    is_certain = rows["reason"].isin([BOTH_LABELS, ITSELF]).to_numpy()
    first_copies = [
        min([row, *others[:1]]) for row, others in zip(rows["row"], rows["others"], strict=True)
    ]
    return rows.iloc[np.lexsort((-suspicion, np.where(is_certain, first_copies, 0), ~is_certain))]


def ids_of(others: pd.Series, pairs: PairTable) -> list[str]:
    """Name each list of rows by the first of their ids."""
    lists = pc.list_slice(pa.array(others, pa.list_(pa.int64())), 0, MOST_ROWS_NAMED)
    ids = pa.ListArray.from_arrays(lists.offsets, pairs.ids.take(lists.flatten()).cast(pa.string()))
    return list(pc.binary_join(ids, "; ").to_pylist())


def warn_of_contradictions(found: pd.DataFrame) -> None:
    counts = found["reason"].value_counts()
    if len(found):
        kinds = "; ".join(f"in {count:,}, {MEANINGS[str(kind)]}" for kind, count in counts.items())
        warn(
            f"The labels of {len(found):,} training row(s) contradict others: {kinds}. They stay "
            "in the training, and a run's mistakes.csv lists them."
        )
