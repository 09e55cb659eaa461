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
    [TICKETS.assign(Title=["Slow car", "slow car."]), TICKETS.rename(columns={"Title": "author"})],
)
def test_an_equal_title_or_another_column_is_no_reason_to_refuse(tiny_starter, table):
    assert dedupe(table)["keep"].tolist() == [True, False]
