import pandas as pd
import pytest

from competition import dedupe
from tests.support import read_csv, write_csv

HEADER = ["question1", "question2", "is_duplicate"]
CATS, CATS_TOO, CHEESE = "Why do cats purr?", "Why do cats purr so?", "Who made cheese?"
CARS = ["Where is my car 1?", "Where is my car 2?"]


def test_against_follows_a_review_file_and_adds_to_it(tiny_starter):
    new, old = [CATS, CARS[0], "Where is my car 3?"], [CATS_TOO, CARS[1]]
    assert dedupe(new, against=old)["keep"].tolist() == [False, True, True]
    review = write_csv("r.csv", [HEADER, [CATS_TOO, CATS, 0], [*CARS, 1]])
    rows = dedupe(new, against=old, review=review)
    assert rows["merged_by"].tolist() == ["", "answer", ""]
    assert rows["apart_by"].tolist() == ["answer", "", "details"]
    assert read_csv(review)[3:] == [[new[2], CARS[1], ""]]


@pytest.mark.parametrize("retrieval", ["auto", "bm25"])
def test_against_finds_a_match_among_many_values_of_a_same_column(tiny_starter, retrieval):
    shops = [f"shop {number}" for number in range(130)]
    old = pd.DataFrame({"question": CATS_TOO, "shop": shops, "id": shops})
    rows = dedupe(old.assign(question=CATS), against=old, same="shop", retrieval=retrieval)
    assert rows["match_id"].tolist() == shops
