"""Answers are facts, they teach the list, and the next questions teach something new."""

import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.special import expit

from competition import Index, InputError, Model, dedupe
from competition.deduplication.judge import Judge
from competition.deduplication.links import ScoredLinks
from competition.serving import starter
from tests.support import read_csv, sample_rows, write_csv

HEADER = ["question1", "question2", "is_duplicate"]
QUESTIONS = [text for row in sample_rows()[1:41] for text in row[1:3]]
FEW = [
    *("Why do cats purr?", "Hi, why do cats purr?", "Why do cats purr so?", "Do cats purr?"),
    *("Where is car 1?", "Where is car 2?", "=Who made cheese?", "Is light fast?"),
]
places = st.integers(0, len(FEW) - 1)


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.integers(0, 3), min_size=8, max_size=8), st.lists(st.tuples(places, places)))
@pytest.mark.slow
def test_consistent_answers_are_all_followed(tiny_starter, truth, pairs):
    answers = [(FEW[a], FEW[b], int(truth[a] == truth[b])) for a, b in pairs]
    rows = dedupe(
        FEW, model=tiny_starter, threshold=0.3, review=write_csv("r.csv", [HEADER, *answers])
    )
    groups = dict(zip(FEW, rows["group"], strict=True))
    assert [int(groups[a] == groups[b]) for a, b, _ in answers] == [row[2] for row in answers]
    assert rows.groupby("group")["keep"].sum().eq(1).all()
    assert rows["group_size"].tolist() == rows.groupby("group")["keep"].transform("size").tolist()

    dropped = rows[~rows["keep"]]
    expected = tiny_starter.predict(zip(dropped["question"], dropped["match"], strict=True))
    assert dropped["probability"].to_numpy() == pytest.approx(expected, abs=1e-4)
    assert (expected >= 0.3)[dropped["merged_by"] != "answer"].all()
    assert any(row[2] for row in answers) or "answer" not in set(rows["merged_by"])


def test_a_contradiction_is_named_and_its_0_holds(tiny_starter, caplog):
    one, other, gone = FEW[0], FEW[7], "A question that has left the list?"
    review = write_csv("r.csv", [HEADER, [one, gone, 1], [gone, other, 1], [other, one, 0]])
    assert dedupe([one, other], review=review)["keep"].all()
    assert "2 answer(s), the first on line 2, name a question" in caplog.text
    assert "the 1 on line 3 would join what line 4 marks 0" in caplog.text
    write_csv("r.csv", [HEADER, [one, gone, 1], [gone, other, 1]])
    assert sorted(dedupe([one, other], review=review)["merged_by"]) == ["", "answer"]


@pytest.mark.slow
def test_no_new_pair_follows_from_earlier_answers_and_a_round_reads_only_new_pairs(
    qqp, tiny_starter, monkeypatch
):
    write_csv("q.csv", [["question"], *zip(QUESTIONS, strict=True)])
    command = ["dedupe", "q.csv", "--review", "r.csv", "--retrieval", "bm25"]
    qqp(*command)
    answered = [[*row[:2], int(n % 3 == 0)] for n, row in enumerate(read_csv("r.csv")[1:31])]
    write_csv("r.csv", [HEADER, *answered])
    assert "Your 30 answers" in qqp(*command).err

    same = nx.utils.UnionFind()
    for one, other, label in answered:
        same.union(one, other if label else one)
    settled = {frozenset((same[a], same[b])) for a, b, _ in answered}
    asked = [frozenset((same[a], same[b])) for a, b, _ in read_csv("r.csv")[31:]]
    assert len(set(asked) - settled) == len(asked) > 5
    assert {len(pair) for pair in asked} == {2}

    logits, gates = Model.logits, []
    monkeypatch.setattr(Model, "logits", lambda *given: gates.append(given[3]) or logits(*given))
    qqp(*command)
    assert all(gates), "only quick scores, with the gate shut, may be computed again"


@pytest.mark.parametrize("even_logit", [-4, 4])
def test_answers_teach_the_judge_the_users_own_standard(even_logit):
    """The answered pairs are the closest, and closeness counts, so their plain rate misleads."""
    rng, rows = np.random.default_rng(0), np.arange(3000)
    logits, closeness = rng.uniform(-7, 7, 3000), rng.uniform(0.6, 1, 3000)
    labels = rng.random(3000) < expit(logits - even_logit + 10 * (closeness - 0.8))
    links = ScoredLinks(rows, rows, logits, closeness, is_apart=rows % 50 == 0)
    untaught, asked = Judge({"logit": 1, "cosine": 0, "constant": 0}, 0.0), rows[closeness > 0.85]
    merged = untaught.taught_by(links.take(asked[:150]), labels[asked[:150]]).merges(links)
    assert (merged != labels).mean() < 0.7 * (untaught.merges(links) != labels).mean()
    assert not merged[links.is_apart].any()
    assert untaught.taught_by(links.take(asked[:5]), labels[asked[:5]]) == untaught


@pytest.mark.parametrize("old", ["old.csv", "index"])
def test_against_drops_only_what_the_old_list_has(qqp, tiny_starter, old):
    table = {"id": ["a", "b", "c"], "question": [FEW[0], "", FEW[4]]}
    pd.DataFrame(table).to_csv("old.csv", index=False)
    Index.build(table, output="index")
    new = [FEW[1], FEW[2], FEW[5], FEW[7], FEW[7]]
    write_csv("new.csv", [["question"], *zip(new, strict=True)])
    qqp("dedupe", "new.csv", "--against", old, "--output", "out.csv")
    rows = pd.read_csv("out.csv").fillna({"match": "", "match_id": "", "merged_by": ""})
    assert rows["keep"].tolist() == [0, 0, 1, 1, 1]
    assert rows.loc[:1, ["match", "match_id", "merged_by"]].to_numpy().tolist() == [
        [FEW[0], "a", "copy"],
        [FEW[0], "a", "model"],
    ]
    assert rows["probability"][1] == pytest.approx(tiny_starter.predict([FEW[2::-2]])[0], abs=1e-4)
    assert dedupe(new, against=FEW[:1])["keep"].tolist() == [False, False, True, True, True]


def test_another_language_merges_only_copies_until_it_has_answers(
    tiny_starter, tiny_encoder, monkeypatch, caplog
):
    coefficients = json.loads(starter.COEFFICIENTS.read_bytes())
    coefficients["multilingual"]["window"] = 48
    starter.COEFFICIENTS.write_text(json.dumps(coefficients))
    monkeypatch.setattr(starter, "MULTILINGUAL", tiny_encoder)
    texts = ["Bloquear tarjeta", "bloquear tarjeta.", "Desbloquear tarjeta", "Cambiar contraseña"]
    assert dedupe(texts, review="r.csv")["group"].tolist() == [0, 0, 1, 2]
    assert "merges only copies" in caplog.text
    assert len(read_csv("r.csv")) > 1
    write_csv("r.csv", [HEADER, [*texts[2:], 1]])
    assert dedupe(texts, review="r.csv")["group"].tolist() == [0, 0, 1, 1]
    Index.build(texts, output="index")
    assert Index.load("index").search(texts[3:])[0][0].question == texts[3]


def test_search_without_reranking_never_asks_the_model(tiny_starter, monkeypatch):
    index = Index.build(QUESTIONS)
    monkeypatch.setattr(Model, "logits", None)
    best = index.search(QUESTIONS[5:6], rerank=False)[0][0]
    assert (best.question, best.probability) == (QUESTIONS[5], None)
    with pytest.raises(InputError, match="no probability"):
        index.search(["a"], rerank=False, min_probability=0.5)
