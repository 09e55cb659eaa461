import math
from itertools import combinations
from unittest import mock

import networkx as nx
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer

from competition.features.graph import direction, from_labels, known, wording
from competition.features.graph.graph import Graph
from competition.features.graph.predicted import Predicted
from competition.features.graph.structure import Structure

edge_lists = st.lists(st.tuples(st.integers(0, 8), st.integers(0, 8)), min_size=1, max_size=45)


def graph_of(edges):
    return Graph(*np.array(edges, np.uint64).T)


def both(columns, name, row):
    return [columns[f"{name}_min"][row], columns[f"{name}_max"][row]]


@given(edge_lists)
def test_structure_matches_networkx(edges):
    columns = Structure(graph_of(edges)).compute(np.arange(len(edges)))
    oracle = nx.Graph([(u, v) for u, v in edges if u != v])
    per_node = {
        "degree": dict(oracle.degree),
        "core": nx.core_number(oracle),
        "neighbour_degree": nx.average_neighbor_degree(oracle),
        "pagerank": {
            n: len(oracle) * rank for n, rank in nx.pagerank(oracle, max_iter=500).items()
        },
    }
    assert all(np.isfinite(values).all() for values in columns.values())
    for row, (u, v) in enumerate(edges):
        if u == v:
            continue
        for name, values in per_node.items():
            assert both(columns, name, row) == pytest.approx(
                sorted([values[u], values[v]]), abs=2e-3
            )
        component = oracle.subgraph(nx.node_connected_component(oracle, u))
        a, b = set(oracle[u]) - {v}, set(oracle[v]) - {u}
        expected = {
            "common_neighbours": len(a & b),
            "neighbour_jaccard": len(a & b) / max(len(a | b), 1),
            "neighbour_coverage": len(a & b) / max(min(len(a), len(b)), 1),
            "adamic_adar": next(nx.adamic_adar_index(oracle, [(u, v)]))[2],
            "clique": max(map(len, nx.find_cliques(oracle, [u, v]))),
            "component_size": len(component),
            "component_density": component.number_of_edges() / len(component),
        }
        assert {name: columns[name][row] for name in expected} == pytest.approx(expected, abs=1e-5)


@given(edge_lists)
def test_predicted_matches_a_plain_loop(edges):
    edges = sorted({(min(edge), max(edge)) for edge in edges if edge[0] != edge[1]} | {(0, 1)})
    weights = np.random.default_rng(0).integers(0, 5, len(edges)) / 4
    graph, rows = graph_of(edges), np.arange(len(edges))
    columns = Predicted(graph, graph.edge_means(rows, weights, 0)).compute(rows)
    oracle = nx.Graph([(u, v, {"p": p}) for (u, v), p in zip(edges, weights, strict=True)])
    for row, (u, v) in enumerate(edges):
        others = [[oracle[x][z]["p"] for z in oracle[x] if z != y] for x, y in ((u, v), (v, u))]
        for name, summary in {"sum": sum, "mean": np.mean, "best": max, "worst": min}.items():
            expected = sorted(summary(side) if side else -1 for side in others)
            assert both(columns, f"partners_{name}", row) == pytest.approx(expected)
        paths = [(oracle[u][z]["p"], oracle[v][z]["p"]) for z in nx.common_neighbors(oracle, u, v)]
        products, gaps = [p * q for p, q in paths], [abs(p - q) for p, q in paths]
        for name, summary, values in (
            ("sum", sum, products),
            ("mean", np.mean, products),
            ("best", max, products),
            ("gap_mean", np.mean, gaps),
            ("gap_most", max, gaps),
            ("neither", np.mean, [(1 - p) * (1 - q) for p, q in paths]),
        ):
            assert columns[f"paths_{name}"][row] == pytest.approx(summary(values) if paths else -1)


QUESTIONS = [
    "how do i learn python",
    "how can i learn python fast",
    "is python hard to learn",
    "why why is the sky blue",
    "is the sea blue",
    "how do i cook rice",
    "can i freeze rice",
    "",
    "nothing shared here",
]


@given(edge_lists, st.sampled_from([2, 100]))
def test_wording_matches_scikit_learns_cosines(edges, texts_at_once):
    texts = pa.chunked_array([[QUESTIONS[node] for node in side] for side in np.array(edges).T])
    with mock.patch.object(wording, "TEXTS_AT_ONCE", texts_at_once):
        columns = wording.Wording(graph_of(edges), texts).compute(np.arange(len(edges)))
    oracle = nx.Graph([(u, v) for u, v in edges if u != v])
    read = [QUESTIONS[n] for part in nx.connected_components(oracle) if len(part) > 2 for n in part]
    vectoriser = TfidfVectorizer(binary=True, analyzer=str.split).fit(read or ["unused"])
    vectors = vectoriser.transform(QUESTIONS).toarray()
    cosines = vectors @ vectors.T
    for row, pair in enumerate(edges):
        busier, quieter = sorted(pair, key=lambda node: (-len(oracle.adj.get(node, ())), node))
        for side, (own, mate) in {
            "busier": (busier, quieter),
            "quieter": (quieter, busier),
        }.items():
            expected = [np.nan] * 3
            if own != mate and (others := list(set(oracle[own]) - {mate})):
                across, usual = cosines[mate, others].mean(), cosines[own, others].mean()
                expected = [across, cosines[own, mate] - across, cosines[own, mate] - usual]
            found = [columns[f"{side}_{measure}"][row] for measure in wording.MEASURES]
            assert found == pytest.approx(expected, abs=1e-5, nan_ok=True)


def test_known_on_a_worked_example():
    # 1 = 2 = 3 and 4 = 5, while 3 differs from 4. The last three pairs have no label.
    graph = graph_of([(1, 2), (2, 3), (4, 5), (3, 4), (1, 3), (1, 5), (6, 7)])
    labels, weights = np.array([1, 1, 1, 0]), np.full(7, 0.5)
    columns = known.Known(graph, weights, np.arange(4), labels).compute(np.array([4, 5, 6]))
    expected = {
        "same_cluster": [1, 0, 0],
        "different": [0, 1, 0],
        "links": [2, 1, 0],
        "links_mean": [1, 0, -1],
        "cluster_size_min": [3, 2, 1],
        "cluster_rate_max": [0.8, 0.8, -1],
        "duplicate_rate_min": [0.5, 1, -1],
        "rejections_max": [1, 0, 0],
        "paths_best": [1, -1, -1],
    }
    for name, values in expected.items():
        assert columns[f"known_{name}"].astype(float) == pytest.approx(values), name


@pytest.mark.parametrize("outer", [0, 2, None])
def test_features_from_labels_see_neither_their_own_fold_nor_the_outer_one(outer):
    rng = np.random.default_rng(0)
    graph = graph_of(rng.zipf(1.5, (400, 2)) % 40)  # hubs, repeats and self pairs
    weights = rng.random(graph.ends.shape[1])
    labels, folds = rng.integers(2, size=350), rng.integers(4, size=350)
    before = from_labels.by_fold(graph, weights, labels, folds, outer)
    for flipped in range(4):
        after = from_labels.by_fold(graph, weights, labels ^ (folds == flipped), folds, outer)
        for fold in range(4):
            unchanged = all(
                np.array_equal(before[name][folds == fold], after[name][folds == fold])
                for name in before
            )
            assert unchanged == (flipped in (fold, outer))


def test_features_ignore_the_order_of_the_rows():
    edges = np.random.default_rng(0).integers(30, size=(200, 2))
    rows = np.arange(200)
    forwards = Structure(graph_of(edges)).compute(rows)
    backwards = Structure(graph_of(edges[::-1, ::-1])).compute(rows[::-1])
    assert all(np.array_equal(forwards[name], backwards[name]) for name in forwards)


def test_a_hub_and_a_dense_cluster():
    hub = [(0, leaf) for leaf in range(1000, 101_000)]
    edges = hub + list(combinations(range(1, 151), 2))
    graph, rows = graph_of(edges), np.arange(len(edges))
    columns = Structure(graph).compute(rows) | Predicted(graph, np.full(len(edges), 0.5)).compute(
        rows
    )
    assert (columns["degree_max"][0], columns["clique"][0]) == (100_000, 2)
    assert (columns["common_neighbours"][-1], columns["clique"][-1]) == (148, 64)
    assert columns["adamic_adar"][-1] == pytest.approx(148 / math.log(149))
    assert columns["paths_sum"][-1] == 37


@given(edge_lists)
def test_direction_matches_a_plain_count(edges):
    graph, rows = graph_of(edges), np.arange(len(edges))
    labels, visible = rows % 2, rows[rows % 3 > 0]
    columns = direction.Direction(graph).compute(rows)
    columns |= direction.KnownDirection(graph, visible, labels).compute(rows)
    assert columns.keys() == direction.MEANINGS.keys()
    counted = {
        "": rows,
        "_duplicates": visible[labels[visible] == 1],
        "_rejections": visible[labels[visible] == 0],
    }

    def share_first(node, partner):
        orders = [(node, partner) in edges, (partner, node) in edges]
        return orders[0] / sum(orders)

    def partners(node, among):
        return {end for row in among if node in edges[row] for end in edges[row]} - {node}

    for row, (u, v) in enumerate(edges):
        assert columns["degree_difference"][row] == len(partners(u, rows)) - len(partners(v, rows))
        for suffix, among in counted.items():
            for question, node, mate in (("question1", u, v), ("question2", v, u)):
                shares = [share_first(node, one) for one in partners(node, among) - {mate}]
                assert columns[f"{question}_first{suffix}"][row] == sum(shares)
                assert columns[f"{question}_second{suffix}"][row] == len(shares) - sum(shares)


def test_copies_of_a_pair_count_once():
    rng = np.random.default_rng(0)
    edges = np.unique(np.sort(rng.zipf(1.5, (300, 2)) % 40, axis=1), axis=0)
    labels, folds = rng.integers(2, size=len(edges)), rng.integers(4, size=len(edges))
    weights = rng.random(graph_of(edges).ends.shape[1])
    once = from_labels.by_fold(graph_of(edges), weights, labels, folds, 0)
    rows = np.append(np.arange(len(edges)), rng.integers(len(edges), size=200))
    copied = from_labels.by_fold(graph_of(edges[rows]), weights, labels[rows], folds[rows], 0)
    for name, values in once.items():
        assert copied[name] == pytest.approx(values[rows]), name
