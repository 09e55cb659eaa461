import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, log_loss

from competition import run, runs
from competition.outputs.leaks import Leaks, leak_warnings
from tests.support import SAMPLE

TRAIN, TEST = (pd.read_csv(SAMPLE / f"{name}.csv") for name in ("train", "test"))
QUICK = {"preset": "quick", "vectors": "train", "models": ["ngram"]}


def test_the_test_loss_is_the_submissions_on_pairs_that_are_new(tmp_path):
    test = TRAIN[140:].rename(columns={"id": "test_id"})
    result = run(TRAIN[:150], test, test_prior=0.2, out=tmp_path, **QUICK)
    expected = log_loss(test["is_duplicate"][10:], result.submission["is_duplicate"][10:])
    assert result.scores["final_stack"]["test"]["log_loss"] == pytest.approx(expected)
    assert runs(out=tmp_path)["test_log_loss"].item() == pytest.approx(expected)


def test_test_labels_of_one_class_give_no_scores(caplog):
    result = run(TRAIN, TEST.assign(is_duplicate=0), **QUICK)
    assert "test" not in result.scores["final_stack"]
    assert "labels are all 0" in caplog.text


def test_rare_duplicates_get_average_precision_in_place_of_accuracy(tmp_path):
    rare = TRAIN[(TRAIN["is_duplicate"] == 0) | (TRAIN["is_duplicate"].cumsum() <= 9)]
    result = run(rare, out=tmp_path, **QUICK)
    rows = result.out_of_fold
    expected = average_precision_score(rows["is_duplicate"], rows["text_stack"])
    for shown in (result._repr_html_(), (tmp_path / "report.html").read_text("utf-8")):
        assert f"{expected:.4f}" in shown
        assert "ccuracy" not in shown


def test_columns_of_ids_are_named_as_such():
    ids = np.random.default_rng(0).integers(10**6, size=(2, len(TRAIN))).astype(str)
    shown = repr(run(TRAIN.assign(question1=ids[0], question2=ids[1]), **QUICK))
    assert "hold ids" in shown
    assert "label more pairs" not in shown


@pytest.mark.parametrize(("split", "is_leak"), [(1, False), (3, False), (40, True)])
def test_only_many_split_copies_are_a_leak(split, is_leak):
    assert bool(leak_warnings(Leaks(4000, split, False, 0.0), "mine")) == is_leak
