"""`dedupe` hides nothing, follows answers through edits, and keeps to `--same`."""

import json

import pandas as pd
import pytest

from competition import InputError, dedupe
from competition.models.pretrained.entailment import Entailment
from competition.serving.choice import choose_model
from tests.support import read_csv, sample_rows, write_csv

HEADER = ["question1", "question2", "is_duplicate"]
CATS, CATS_TOO, CHEESE = "Why do cats purr?", "Why do cats purr so?", "Who made cheese?"
CARS = ["Where is my car 1?", "Where is my car 2?"]
QUESTIONS = [row[1] for row in sample_rows()[1:31] if not any(map(str.isdigit, row[1]))]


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


def test_no_network_reads_a_pair_that_a_rule_parts(tiny_starter, monkeypatch):
    monkeypatch.setattr(Entailment, "log_probabilities", None)
    assert groups(CARS) == [0, 1]
    rows = dedupe(CARS[:1], against=CARS[1:])
    assert rows.loc[0, ["keep", "similar", "apart_by"]].tolist() == [True, CARS[1], "details"]


def tickets(first_number):
    texts = [text for text in QUESTIONS for _ in range(2)]
    return [f"{text} Account {first_number + n}" for n, text in enumerate(texts)]


@pytest.mark.parametrize(
    ("first_number", "labels", "merges"),
    [(10_000, [1] * 12, True), (1000, [1] * 12, False), (10_000, [1] * 11 + [0], False)],
)
def test_answers_may_cross_the_rule_on_long_numbers_alone(
    tiny_starter, first_number, labels, merges
):
    texts = tickets(first_number)
    answers = [[*texts[2 * n : 2 * n + 2], label] for n, label in enumerate(labels)]
    review = write_csv("r.csv", [HEADER, *answers])
    rows = dedupe([*texts, *CARS], review=review)
    assert (rows["group"][len(texts) - 2] == rows["group"][len(texts) - 1]) == merges
    assert ("learned" in set(rows["merged_by"])) == merges
    assert rows["keep"][-2:].all()
    assert "learned" not in set(dedupe(texts, review=review, threshold=0.5)["merged_by"])


def test_review_asks_about_pairs_that_a_rule_parts_but_not_again_if_unsure(tiny_starter):
    dedupe(CARS, review="r.csv")
    (asked,) = read_csv("r.csv")[1:]
    assert sorted(asked[:2]) == CARS
    write_csv("r.csv", [HEADER, [*CARS, "?"], *[[f"a {n}", "b", "skip"] for n in range(100)]])
    assert groups([*CARS, CATS, CATS_TOO], review="r.csv") == [0, 1, 2, 2]
    added = [sorted(row[:2]) for row in read_csv("r.csv")[102:]]
    assert added
    assert CARS not in added


def test_an_answer_follows_an_id_through_a_mended_typo(tiny_starter):
    table = pd.DataFrame({"id": ["a", "b"], "question": ["Where is my crr 1?", CARS[1]]})
    dedupe(table, review="r.csv")
    header, asked = read_csv("r.csv")
    assert (header, sorted(asked[3:])) == ([*HEADER, "id1", "id2"], ["a", "b"])
    write_csv("r.csv", [header, [*asked[:2], 1, *asked[3:]]])
    assert groups(table.assign(question=CARS), review="r.csv") == [0, 0]
    # The id now stands for another question.
    assert groups(table.assign(question=["Where is my car 3?", CARS[1]]), review="r.csv") == [0, 1]
    assert groups(table.assign(question=[CHEESE, CARS[1]]), review="r.csv") == [0, 1]
    renumbered = pd.DataFrame({"id": ["a", "b", "c"], "question": [CARS[0], CHEESE, CARS[1]]})
    assert groups(renumbered, review="r.csv") == [0, 1, 2]


def test_a_0_outlasts_a_mended_typo_without_ids(tiny_starter):
    assert groups([CATS, CATS_TOO]) == [0, 0]
    review = write_csv("r.csv", [HEADER, ["Why do cast purr?", CATS_TOO, 0]])
    assert groups([CATS, CATS_TOO], review=review) == [0, 1]


@pytest.mark.parametrize("side", [0, 1])
def test_after_a_0_a_rewording_goes_with_the_question_that_it_is_most_like(tiny_starter, side):
    parted = [f"How do I {verb} my old car at home in the day?" for verb in ("make", "learn")]
    texts = [*parted, parted[side].replace("How do I", "how I do")]
    assert groups(texts) == [0, 0, 0]
    assert groups(texts, review=write_csv("r.csv", [HEADER, [*parted, 0]])) == [0, 1, side]


def test_a_single_1_between_two_large_groups_is_named(tiny_starter, caplog):
    review = write_csv("r.csv", [HEADER, [CATS, CARS[0], 1], [CATS, CHEESE, 1]])
    dedupe([CATS] * 6 + [CHEESE] * 5 + CARS[:1], review=review)
    assert "in 1 place(s)" in caplog.text
    assert "line 3 (5 and 7 rows)" in caplog.text


def test_against_follows_a_review_file_and_adds_to_it(tiny_starter):
    new, old = [CATS, CARS[0], "Where is my car 3?"], [CATS_TOO, CARS[1]]
    assert dedupe(new, against=old)["keep"].tolist() == [False, True, True]
    review = write_csv("r.csv", [HEADER, [CATS_TOO, CATS, 0], [*CARS, 1]])
    rows = dedupe(new, against=old, review=review)
    assert rows["merged_by"].tolist() == ["", "answer", ""]
    assert rows["apart_by"].tolist() == ["answer", "", "details"]
    assert read_csv(review)[3:] == [[new[2], CARS[1], ""]]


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


def test_a_model_that_lost_to_the_starter_is_not_the_default(tiny_starter, rerun):
    out = (rerun / "out").rename("submissions")
    metrics = json.loads((out / "metrics.json").read_bytes())
    origin = out / "model" / "model.json"
    for baseline, expected in ((9.0, "own"), (0.0, "starter")):
        metrics["baselines"] = {"starter": {"log_loss": baseline}}
        (out / "metrics.json").write_text(json.dumps(metrics))
        model = choose_model(out / "model")
        model.parts = model.parts._replace(origin=model.origin._replace(data="own"))
        model.save(origin.parent)
        assert choose_model(None).origin.data == expected
