import numpy as np
import pandas as pd
import pytest

from competition import InputError
from competition.reading.groups import Grouped, read_training
from competition.reading.layout import Reading, parse_columns
from competition.reading.memory import Frame
from competition.reading.pairs import read_pairs
from tests.support import SAMPLE


def sample():
    return pd.read_csv(SAMPLE / "train.csv")


def read(table, columns=None):
    return read_training(Frame(table), Reading(columns=parse_columns(columns)))


def plain_pairs():
    things = [f"thing{n}" for n in range(30)]
    rows = [(f"How do I wash a {one}?", f"How can I wash a {one}?", 1) for one in things]
    rows += [(f"Who made the {one}?", "Is rain likely today?", 0) for one in things]
    return pd.DataFrame(rows, columns=["question1", "question2", "is_duplicate"])


def test_reversed_labels_stop_the_run_and_can_be_turned_round():
    right = plain_pairs()["is_duplicate"]
    backwards = plain_pairs().assign(is_duplicate=1 - right)
    with pytest.raises(InputError, match=r"look reversed.*different=1"):
        read(backwards)
    assert read(backwards, "different=1").labels.tolist() == right.tolist()
    assert read(backwards, "different=0").labels.tolist() == (1 - right).tolist()


def test_many_identical_pairs_labelled_0_stop_the_run_but_a_few_do_not():
    identical = sample().assign(question2=sample()["question1"], is_duplicate=0, id=None)
    assert len(read(pd.concat([sample(), identical[:4]]), "id=none")) == len(sample()) + 4
    with pytest.raises(InputError, match="25 of 25 pairs of identical questions"):
        read(pd.concat([sample(), identical[:25]]), "id=none")


def test_hard_pairs_train_with_no_warning(caplog):
    assert len(read(sample())) == len(sample())
    assert not caplog.text


def test_labels_of_1_and_minus_1_need_a_choice():
    right = plain_pairs()["is_duplicate"]
    signs = plain_pairs().assign(is_duplicate=2 * right - 1)
    with pytest.raises(InputError, match=r"means different.*means unlabelled"):
        read(signs)
    assert read(signs, "different=-1").labels.tolist() == right.tolist()
    assert isinstance(read(signs, "different=0"), Grouped)
    assert read_pairs(Frame(signs), Reading(), "test").labels.tolist() == (2 * right - 1).tolist()
    signs.loc[50:, "is_duplicate"] = 0
    assert np.bincount(read(signs).labels).tolist() == [10, 30]
