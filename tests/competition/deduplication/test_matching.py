import pandas as pd

from competition import dedupe
from tests.support import read_csv, write_csv

HEADER = ["question1", "question2", "is_duplicate"]
CATS, CATS_TOO, CHEESE = "Why do cats purr?", "Why do cats purr so?", "Who made cheese?"
CARS = ["Where is my car 1?", "Where is my car 2?"]


def groups(*arguments, **options):
    return dedupe(*arguments, **options)["group"].tolist()


def answer_first_pair(table, label):
    write_csv("r.csv", [[*HEADER, "id1", "id2"], [*table["question"], label, *table["id"]]])


def test_a_1_holds_for_a_copy_of_the_text_and_is_asked_again_after_an_edit(tiny_starter, caplog):
    shown = "How do I enable the alarm of my car 1?"
    table = pd.DataFrame({"id": ["a", "b"], "question": [shown, CARS[1]]})
    answer_first_pair(table, 1)
    copy = table.assign(question=[f"Hi, h{shown[1:-1]}", CARS[1]])
    assert groups(copy, review="r.csv") == [0, 0]
    assert "has changed" not in caplog.text

    edited = table.assign(question=[shown.replace("enable", "disable"), CARS[1]])
    with open("r.csv", "a") as file:  # these leave no room for new pairs
        file.writelines(f"a {number},b,,,\n" for number in range(100))
    for _ in range(2):
        assert groups(edited, review="r.csv") == [0, 1]
    assert "1 answer(s) of 1, the first on line 2, are not followed" in caplog.text
    *earlier, again = read_csv("r.csv")
    assert (len(earlier), set(again[:2]), again[2]) == (102, set(edited["question"]), "")

    caplog.clear()
    write_csv("r.csv", [*earlier, [*again[:2], 1, *again[3:]]])
    assert groups(edited, review="r.csv") == [0, 0]
    assert not caplog.text


def test_a_0_follows_an_id_through_an_edit(tiny_starter):
    long = "Why do my old cats purr at home in the day and at night"
    table = pd.DataFrame({"id": ["a", "b"], "question": [f"{long}?", f"{long} so?"]})
    edited = table.assign(question=[f"{long} now?", f"{long} so?"])
    assert groups(edited) == [0, 0]
    answer_first_pair(table, 0)
    assert groups(edited, review="r.csv") == [0, 1]


def test_a_0_outlasts_a_fixed_typo_without_ids(tiny_starter):
    assert groups([CATS, CATS_TOO]) == [0, 0]
    review = write_csv("r.csv", [HEADER, ["Why do cast purr?", CATS_TOO, 0]])
    assert groups([CATS, CATS_TOO], review=review) == [0, 1]
