import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa

from competition.reading.groups import Grouped, read_training
from competition.reading.layout import Reading, parse_columns
from competition.reading.memory import Frame
from competition.serving import origin
from competition.training.facts import find_facts
from competition.training.sampling import sampled


def read(table, columns=None):
    return read_training(Frame(table), Reading(columns=parse_columns(columns)))


def linked_pairs():
    """Three hundred triangles, and one chain of 2,000 pairs."""
    ends = [(f"t{n} {k}", f"t{n} {(k + 1) % 3}") for n in range(300) for k in range(3)]
    ends += [(f"c {n}", f"c {n + 1}") for n in range(2000)]
    table = pd.DataFrame(ends, columns=["question1", "question2"]).sample(frac=1, random_state=0)
    return table.assign(id=table.index, is_duplicate=table.index % 2)


def test_a_sample_keeps_connected_pairs_together_and_cuts_up_a_large_component():
    some = sampled(read(linked_pairs()), 600, seed=0)
    graph = nx.Graph(zip(some.question1.to_pylist(), some.question2.to_pylist(), strict=True))
    sizes = {"t": [], "c": []}
    for nodes in nx.connected_components(graph):
        sizes[min(nodes)[0]].append(graph.subgraph(nodes).number_of_edges())
    assert len(some) == 600
    assert set(sorted(sizes["t"])[1:]) == {3}
    assert 200 < sum(sizes["c"]) < 550
    assert np.median(sizes["c"]) >= 15

    changed = linked_pairs()[::-1].assign(is_duplicate=lambda rows: 1 - rows["is_duplicate"])
    assert set(sampled(read(changed), 600, seed=0).ids) == set(some.ids)
    assert set(sampled(read(changed), 600, seed=1).ids) != set(some.ids)


def test_a_sample_of_groups_keeps_small_groups_whole():
    grouped = Grouped(pa.array([f"question {n}" for n in range(900)]), np.arange(900) % 300)
    assert np.bincount(sampled(grouped, 90, seed=0).groups).tolist() == [3] * 30


def test_the_facts_of_a_sample_describe_the_whole_file():
    whole = read(linked_pairs())
    facts = find_facts(sampled(whole, 100, seed=0), whole, test=None)
    assert (facts.training_pairs, facts.file_pairs, facts.questions) == (100, 2900, 2901)


def test_quoras_pairs_are_recognised_as_links_too(tmp_path, monkeypatch):
    pairs, links = read(linked_pairs()), read(linked_pairs().assign(is_duplicate=1))
    assert not find_facts(pairs, pairs, test=None).is_quoras
    (tmp_path / "sketch").write_text(" ".join(origin.sketch(origin.seen_hashes(pairs))))
    monkeypatch.setattr(origin, "QUORA_SKETCH", tmp_path / "sketch")
    assert all(find_facts(data, data, test=None).is_quoras for data in (pairs, links))
