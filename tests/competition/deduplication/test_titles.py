import pandas as pd
import pytest

from competition import InputError, dedupe

TICKETS = pd.DataFrame({"Title": ["Car 1 is slow", "Car 2 is slow"], "text": "See the picture"})


def test_a_row_is_not_dropped_for_one_with_another_title(tiny_starter):
    for options in ({"questions": TICKETS}, {"questions": TICKETS[:1], "against": TICKETS[1:]}):
        with pytest.raises(InputError, match=r"--columns question=Title\+text"):
            dedupe(**options)
        assert dedupe(**options, columns="question=Title+text")["keep"].all()
        assert dedupe(**options, same="title")["keep"].all()
        assert not dedupe(**options, columns="question=text")["keep"].all()


@pytest.mark.parametrize(
    "table",
    [
        TICKETS.assign(Title=["Slow car", "slow car."]),
        *(TICKETS.rename(columns={"Title": name}) for name in ("author", "subject_id", "entitled")),
    ],
)
def test_an_equal_title_or_another_column_is_no_reason_to_refuse(tiny_starter, table):
    assert dedupe(table)["keep"].tolist() == [True, False]


@pytest.mark.parametrize("name", ["Summary", "Ticket Subject", "issueTitle", "subject_line"])
def test_a_title_may_have_other_names(tiny_starter, name):
    renamed = TICKETS.rename(columns={"Title": name})
    with pytest.raises(InputError, match=rf"--columns '?question={name}\+text"):
        dedupe(renamed)
    with pytest.raises(InputError, match=f"rename {name} to Title and pass"):
        dedupe(TICKETS[:1], against=renamed[1:])
    assert not dedupe(TICKETS[:1], against=renamed[:1])["keep"].any()
