"""Cross-validation that a competitor can trust: folds, samples, labels and the prior."""

import json

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import expit, logit
from sklearn.metrics import log_loss

from competition import InputError, run
from competition.reading.groups import Grouped, read_training
from competition.reading.layout import Reading, parse_columns
from competition.reading.memory import Frame
from competition.reading.pairs import read_pairs
from competition.serving import origin
from competition.training.facts import find_facts
from competition.training.sampling import sampled
from tests.support import SAMPLE, TINY, run_options

QUICK = {"config": TINY, "vectors": "train", "models": ["ngram"], "preset": "quick"}


def sample():
    return pd.read_csv(SAMPLE / "train.csv")


def read(table, columns=None):
    return read_training(Frame(table), Reading(columns=parse_columns(columns)))


def with_swapped_copies(table):
    swapped = table.rename(columns={"question1": "question2", "question2": "question1"})
    return pd.concat([table, swapped.assign(id=table["id"] + 1000)], ignore_index=True)


def test_swapped_copies_do_not_flatter_the_loss():
    options = QUICK | {"config": {"fold_grouping": "rows"}}
    plain, doubled = (run(one, **options) for one in (sample(), with_swapped_copies(sample())))
    assert doubled.out_of_fold["fold"].tolist() == plain.out_of_fold["fold"].tolist() * 2
    assert doubled.scores["ngram"]["log_loss"] > 0.8 * plain.scores["ngram"]["log_loss"]


@pytest.mark.slow
def test_a_users_own_folds_are_followed_and_checked(caplog):
    table = sample().assign(split=lambda rows: 1 + rows.index % 4)
    test = pd.read_csv(SAMPLE / "test.csv")
    result = run(table, test, columns="fold=split", **QUICK)
    assert result.out_of_fold["fold"].tolist() == (table["split"] - 1).tolist()
    assert "fold" not in caplog.text

    doubled = with_swapped_copies(table)
    doubled.loc[len(table) : len(table) + 2, "split"] = 4
    run(doubled, columns="fold=split", **QUICK)
    assert "part the copies of 3 pair(s)" in caplog.text

    for split, message in ((table["is_duplicate"], "every pair of"), (7, "1 different value")):
        with pytest.raises(InputError, match=message):
            run(table.assign(split=split), columns="fold=split", **QUICK)
    with pytest.raises(InputError, match="line 1: this pair has no fold"):
        run(table.assign(split=table["split"].where(table.index > 0)), columns="fold=split")


@pytest.mark.slow
def test_compare_uses_the_rows_that_agree(qqp, tmp_path):
    def run_on(table, name):
        table.to_csv(tmp_path / "train.csv", index=False)
        options = {"data": None, "train": tmp_path / "train.csv", "models": "ngram", "name": name}
        qqp(*run_options(tmp_path, preset="quick", **options))
        return pd.read_parquet(tmp_path / "out" / "oof.parquet").set_index("id")

    mended = sample()
    mended.loc[:1, "is_duplicate"] ^= 1
    run_on(sample(), "before")
    kept = run_on(mended[:-1].sample(frac=1, random_state=0), "after").drop(mended["id"][:2])
    shown = qqp("compare", "--out", tmp_path / "out").out
    assert "left out 3 of before's and 2 of after's" in shown
    assert f"{log_loss(kept['is_duplicate'], kept['text_stack']):.5f}" in shown

    run_on(sample().assign(question1="Why " + sample()["question1"]), "other")
    assert "do not line up" in qqp("compare", "--out", tmp_path / "out", status=2).err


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


def plain_pairs():
    things = [f"thing{n}" for n in range(30)]
    rows = [(f"How do I wash a {one}?", f"How can I wash a {one}?", 1) for one in things]
    rows += [(f"Who made the {one}?", "Is rain likely today?", 0) for one in things]
    return pd.DataFrame(rows, columns=["question1", "question2", "is_duplicate"])


def test_reversed_labels_stop_the_run_and_can_be_turned_round():
    right = plain_pairs()["is_duplicate"]
    backwards = plain_pairs().assign(is_duplicate=1 - right)
    with pytest.raises(InputError, match=r"look reversed.*different=1"):
        read(backwards)
    assert read(backwards, "different=1").labels.tolist() == right.tolist()
    assert read(backwards, "different=0").labels.tolist() == (1 - right).tolist()


def test_many_identical_pairs_labelled_0_stop_the_run_but_a_few_do_not():
    identical = sample().assign(question2=sample()["question1"], is_duplicate=0, id=None)
    assert len(read(pd.concat([sample(), identical[:4]]), "id=none")) == len(sample()) + 4
    with pytest.raises(InputError, match="25 of 25 pairs of identical questions"):
        read(pd.concat([sample(), identical[:25]]), "id=none")


def test_hard_pairs_train_with_no_warning(caplog):
    assert len(read(sample())) == len(sample())
    assert not caplog.text


def test_labels_of_1_and_minus_1_need_a_choice():
    right = plain_pairs()["is_duplicate"]
    signs = plain_pairs().assign(is_duplicate=2 * right - 1)
    with pytest.raises(InputError, match=r"means different.*means unlabelled"):
        read(signs)
    assert read(signs, "different=-1").labels.tolist() == right.tolist()
    assert isinstance(read(signs, "different=0"), Grouped)
    assert read_pairs(Frame(signs), Reading(), "test").labels.tolist() == (2 * right - 1).tolist()
    signs.loc[50:, "is_duplicate"] = 0
    assert np.bincount(read(signs).labels).tolist() == [10, 30]


def test_the_loss_at_the_test_prior_is_a_weighted_loss_of_corrected_predictions(qqp, rerun):
    assert "test prior" not in qqp(*run_options(rerun)).out
    shown = qqp(*run_options(rerun, test_prior=0.17)).out
    rows = pd.read_parquet(rerun / "out" / "oof.parquet")
    labels, rate = rows["is_duplicate"], rows["is_duplicate"].mean()
    corrected = expit(logit(rows["final_stack"]) + logit(0.17) - logit(rate))
    weights = np.where(labels, 0.17 / rate, 0.83 / (1 - rate))
    expected = log_loss(labels, corrected, sample_weight=weights)
    scores = json.loads((rerun / "out" / "metrics.json").read_bytes())["models"]
    assert scores["final_stack"]["log_loss_at_test_prior"] == pytest.approx(expected, abs=1e-5)
    assert f"{expected:.4f}" in shown
    assert f"{expected:.4f}" in (rerun / "out" / "report.html").read_text("utf-8")
