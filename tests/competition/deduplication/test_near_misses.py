"""`dedupe` hides nothing, follows answers through edits, and keeps to `--same`."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from competition import InputError, dedupe
from competition.deduplication.judge import Judge
from competition.deduplication.near_misses import explained
from competition.models.pretrained.entailment import Entailment
from tests.support import read_csv, write_csv

HEADER = ["question1", "question2", "is_duplicate"]
CATS, CATS_TOO, CHEESE = "Why do cats purr?", "Why do cats purr so?", "Who made cheese?"
CARS = ["Where is my car 1?", "Where is my car 2?"]


def groups(*arguments, **options):
    return dedupe(*arguments, **options)["group"].tolist()


@pytest.mark.parametrize("retrieval", ["auto", "bm25"])
def test_a_near_miss_names_the_other_question_and_the_cause(tiny_starter, retrieval, caplog):
    caplog.set_level("INFO", "competition")
    review = write_csv("r.csv", [HEADER, [CATS, CATS_TOO, 0]])
    rows = dedupe([*CARS, CATS, CATS_TOO, CATS], review=review, retrieval=retrieval)
    assert rows["similar"].tolist() == [*CARS[::-1], CATS_TOO, CATS, ""]
    assert rows["apart_by"].tolist() == ["details", "details", "answer", "answer", ""]
    assert "2 by your answers" in caplog.text
    strict = dedupe([CATS, CATS_TOO], threshold=0.999, retrieval=retrieval)
    assert strict["apart_by"].tolist() == ["model", "model"]


def test_the_page_names_what_really_stopped_a_merge():
    judge = Judge({"logit": 1.0, "cosine": 5.0, "constant": -4.5}, threshold_logit=0.0)
    logits, closeness = np.array([-1.0, 0.5, 0.5]), np.array([0.95, 0.7, 0.9])
    scores = SimpleNamespace(shown=lambda *_: logits, closeness=lambda *_: closeness)
    found = explained(scores, judge, np.arange(3), np.arange(3))
    assert found["stopped_by"].tolist() == ["probability", "merge_score", "grouping"]
    assert found["merge_score"].tolist() == pytest.approx(expit([-0.75, -0.5, 0.5]))


def test_no_network_reads_a_pair_that_a_rule_separates(tiny_starter, monkeypatch):
    monkeypatch.setattr(Entailment, "log_probabilities", None)
    assert groups(CARS) == [0, 1]
    rows = dedupe(CARS[:1], against=CARS[1:])
    assert rows.loc[0, ["keep", "similar", "apart_by"]].tolist() == [True, CARS[1], "details"]


def test_review_asks_about_pairs_that_a_rule_separates_but_not_again_if_unsure(tiny_starter):
    dedupe(CARS, review="r.csv")
    (asked,) = read_csv("r.csv")[1:]
    assert sorted(asked[:2]) == CARS
    write_csv("r.csv", [HEADER, [*CARS, "?"], *[[f"a {n}", "b", "skip"] for n in range(100)]])
    assert groups([*CARS, CATS, CATS_TOO], review="r.csv") == [0, 1, 2, 2]
    added = [sorted(row[:2]) for row in read_csv("r.csv")[102:]]
    assert added
    assert CARS not in added


@pytest.mark.parametrize("side", [0, 1])
def test_after_a_0_a_rewording_goes_with_the_question_that_it_is_most_like(tiny_starter, side):
    apart = [f"How do I {verb} my old car at home in the day?" for verb in ("make", "learn")]
    texts = [*apart, apart[side].replace("How do I", "how I do")]
    assert groups(texts) == [0, 0, 0]
    assert groups(texts, review=write_csv("r.csv", [HEADER, [*apart, 0]])) == [0, 1, side]


def test_a_single_1_between_two_large_groups_is_named(tiny_starter, caplog):
    review = write_csv("r.csv", [HEADER, [CATS, CARS[0], 1], [CATS, CHEESE, 1]])
    dedupe([CATS] * 6 + [CHEESE] * 5 + CARS[:1], review=review)
    assert "in 1 place(s)" in caplog.text
    assert "line 3 (5 and 7 rows)" in caplog.text


def test_same_merges_only_rows_that_agree(qqp, tiny_starter):
    shops = [f"shop {n}" for n in range(15)]
    table = pd.DataFrame({"question": [CATS] * 15 + [CATS_TOO] * 15, "Shop": shops * 2})
    rows = dedupe(table, same="shop")
    assert rows["group"].tolist() == [*range(15)] * 2
    assert set(rows["apart_by"][rows["keep"]]) == {"same"}
    review = write_csv("r.csv", [HEADER, [CATS, CATS_TOO, 0]])
    assert dedupe(table, same="shop", review=review)["keep"].all()
    against = dedupe(table[:2], against=table[16:], same="Shop")
    assert against["keep"].tolist() == [True, False]
    table.to_csv("q.csv", index=False)
    assert "no such column" in qqp("dedupe", "q.csv", "--same", "size", status=2).err
    with pytest.raises(InputError, match="no such column"):
        dedupe(table, against=[CATS], same="shop")
