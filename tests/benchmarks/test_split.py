import pandas as pd
import pytest

from benchmarks import split
from competition import InputError
from tests.support import read_csv, write_csv

HEADER = ["id", "qid1", "qid2", "question1", "question2", "is_duplicate"]
RELEASE = [
    ["0", "1", "2", "Why rest?", "n/a", "0"],
    ["1", "3", "4", "Why eat?", 'Why "dine"\nlate?', "1"],
    ["2", "5", "6", "Who won?", "Why eat?", "0"],
    ["3", "7", "1", "", "Why rest?", "0"],
    ["4", "8", "9", "Who lost?", "Who fell?", "1"],
]


def test_a_worked_example(tmp_path):
    pairs = split.read_release(write_csv(tmp_path / "kaggle.csv", [HEADER, *RELEASE]), rows=5)
    parts = pd.DataFrame({"id": [3, 4, 1, 2], "part": ["wang", "private", "public", "unused"]})
    split.write_split(pairs, parts, tmp_path)
    assert read_csv(tmp_path / "train.csv") == [HEADER, RELEASE[0]]
    assert read_csv(tmp_path / "test.csv")[1:] == [
        ["0", "", "Why rest?"],
        ["1", "Who lost?", "Who fell?"],
        ["2", "Why eat?", 'Why "dine" late?'],
    ]
    assert read_csv(tmp_path / "labels.csv") == [
        ["test_id", "part", "unseen", "is_duplicate"],
        ["0", "wang", "0", "0"],
        ["2", "public", "1", "1"],
    ]


def test_another_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="not Kaggle's"):
        split.read_release(write_csv(tmp_path / "train.csv", [HEADER, *RELEASE]))


def test_the_committed_split_has_the_documented_parts():
    parts = pd.read_csv(split.SPLIT)
    sizes = {"public": 20_000, "private": 20_000, "wang": 9976, "unused": 236}
    assert parts["part"].value_counts().to_dict() == sizes
    assert split.RELEASED_PAIRS - parts["id"].nunique() == 354_078
