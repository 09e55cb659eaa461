import pandas as pd
import pytest

from competition import InputError
from competition.reading.input_files import InputFile
from competition.reading.layout import Reading, parse_columns
from competition.reading.questions import read_questions


def questions(path, columns=None, header=True):
    reading = Reading(columns=parse_columns(columns), header=header)
    return read_questions(InputFile(path), reading, keep_others=True)["question"].to_pylist()


@pytest.mark.parametrize("name", ["q.txt", "q.md"])
@pytest.mark.parametrize(
    "text",
    [
        "The red one is\nA) Sky\nB) Jam\nANSWER: B\n",
        "Which is red? {\n=Jam\n~Sky\n}\n",
        "### 1. Which is red?\n\n- [ ] Sky\n- [x] Jam\n",
        "1. Which is red?\n  a. Sky\n  *b. Jam\n2. Which is blue?\n  a. Sky\n  b. Jam\n",
        "Which is red?\n- Sky\n- Jam\n",
    ],
)
def test_a_quiz_is_refused(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match="quiz"):
        questions(tmp_path / name)


@pytest.mark.parametrize(
    "text",
    [
        "A. Why rest?\nB. Why eat?\nAnswer: how do I post one?\n",
        "Billing\n- Refund is late\n- Card was declined\n\nWhy rest?\n",
        "Why rest?\n- Why eat?\n- Why drink?\n",
        "1. Why rest?\n2. Printer jams\n3. Screen is dark\n",
        "Why rest?\nPrinter jams\nScreen is dark\n\nWhy eat?\nNo sound\nNo light\n",
    ],
)
def test_a_plain_list_is_no_quiz(tmp_path, text):
    (tmp_path / "q.txt").write_text(text)
    assert questions(tmp_path / "q.txt") == [line for line in text.splitlines() if line]


def test_a_table_may_hold_a_quiz_in_its_cells(tmp_path):
    quiz = "Which is red?\nA) Sky\nB) Jam\nANSWER: B"
    pd.DataFrame({"question": [quiz]}).to_csv(tmp_path / "q.csv", index=False)
    assert questions(tmp_path / "q.csv") == [quiz]
