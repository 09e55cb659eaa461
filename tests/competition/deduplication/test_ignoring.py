import pandas as pd
import pytest

from competition import Index, InputError, dedupe
from tests.support import read_csv, sample_rows, write_csv

HEADER = ["question1", "question2", "is_duplicate"]
NUMBERS = "[0-9]{5,}"
QUESTIONS = [row[1] for row in sample_rows()[1:31] if not any(map(str.isdigit, row[1]))]
ORDERS = ["Where is order 100001?", "Where is order 100002?"]


def tickets(first_number):
    texts = [text for text in dict.fromkeys(QUESTIONS) for _ in range(2)]
    return [f"{text} Account {first_number + n}" for n, text in enumerate(texts)]


def test_answers_never_teach_that_numbers_do_not_matter(tiny_starter):
    texts = tickets(10_000)
    answers = [[*texts[2 * n : 2 * n + 2], 1] for n in range(12)]
    errors = ["What is error 80070005?", "What is error 80004005?"]
    rows = dedupe([*texts, *errors], review=write_csv("r.csv", [HEADER, *answers]))
    assert rows["keep"][24:].all()


def test_ignored_text_is_not_compared_but_stays_in_the_output(qqp, tiny_starter):
    texts = [*ORDERS, "Where is order 7?", "100001", "100002"]
    write_csv("q.csv", [["question"], *zip(texts, strict=True)])
    qqp("dedupe", "q.csv", "--ignore", NUMBERS, "--output", "out.csv", "--review", "r.csv")
    rows = pd.read_csv("out.csv", dtype={"question": str})
    assert (rows["question"].tolist(), rows["group"].tolist()) == (texts, [0, 0, 1, 2, 3])
    assert set(rows["match"].dropna()) < set(ORDERS)
    assert {text for row in read_csv("r.csv")[1:] for text in row[:2]} <= set(texts)


@pytest.mark.parametrize("pattern", ["[0-9", "(?au)x", "(" * 2000])
def test_a_bad_pattern_is_refused(pattern):
    with pytest.raises(InputError, match="not a regular expression"):
        dedupe(ORDERS, ignore=pattern)


def test_a_row_that_only_ignoring_drops_says_so_and_the_log_shows_what_went(tiny_starter, caplog):
    caplog.set_level("INFO", "competition")
    texts = ["[EXTERNAL] why rest?", "[] why rest?", "why eat?", "why eat"]
    for against in (None, texts[1::2]):
        rows = dedupe(
            texts if against is None else texts[::2], against=against, ignore="[EXTERNAL]"
        )
        assert rows["merged_by"][~rows["keep"]].tolist() == ["ignore", "copy"]
    assert "--ignore [EXTERNAL] matched 8 time(s), such as 'E', 'X', 'T'" in caplog.text


@pytest.mark.parametrize("old", [None, list, Index.build])
def test_a_0_still_holds_with_or_without_an_old_list(tiny_starter, old):
    texts, against = (ORDERS, None) if old is None else (ORDERS[:1], old(ORDERS[1:]))
    assert dedupe(texts, against=against)["keep"].all()
    rows = dedupe(texts, against=against, ignore=NUMBERS)
    assert len(rows[~rows["keep"] & rows["match"].isin(ORDERS)]) == 1
    review = write_csv("r.csv", [HEADER, [*ORDERS, 0]])
    assert dedupe(texts, against=against, ignore=NUMBERS, review=review)["keep"].all()


@pytest.mark.parametrize(
    ("texts", "is_suggested"), [(tickets(10_000), True), (tickets(10), False), (ORDERS, False)]
)
def test_many_near_misses_in_long_numbers_suggest_the_option(
    tiny_starter, caplog, texts, is_suggested
):
    caplog.set_level("INFO", "competition")
    dedupe(texts)
    assert (f'--ignore "{NUMBERS}"' in caplog.text) == is_suggested
    rows = dedupe(texts, ignore=NUMBERS)
    named = rows[[repr(text) in caplog.text for text in texts]]
    assert (len(named), named["group"].nunique()) == ((2, 1) if is_suggested else (0, 0))
