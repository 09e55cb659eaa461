import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.metrics import precision_score

from tests.support import ROOT, SAMPLE

TRAIN = pd.read_csv(SAMPLE / "train.csv")
PAIR = ["Why is the sky blue?", "What makes the sky blue?"]


def test_a_prior_shifts_each_logit_from_the_training_rate(qqp, finished, model, tmp_path):
    shift = logit(0.04) - logit(TRAIN["is_duplicate"].mean())
    options = "--model", finished / "out/model", "--prior", 0.04
    qqp("predict", SAMPLE / "train.csv", "--output", tmp_path / "p.csv", *options)
    written = pd.read_csv(tmp_path / "p.csv")["is_duplicate"].to_numpy()
    assert written == pytest.approx(expit(logit(model.predict(TRAIN)) + shift), abs=1e-5)
    shown = float(qqp("predict", "--pair", *PAIR, *options).out)
    assert shown == pytest.approx(expit(logit(model.predict([PAIR])[0]) + shift), abs=1e-5)


def test_a_model_without_a_training_rate_says_what_to_do(qqp):
    options = "--model", ROOT / "tests/stored/index-5/model", "--prior", 0.04
    assert "Train a model" in qqp("predict", "--pair", *PAIR, *options, status=2).err


def test_evaluate_measures_a_threshold_and_promises_none_from_few_pairs(
    qqp, finished, model, tmp_path
):
    new = TRAIN.assign(question1="So " + TRAIN["question1"])[:80]
    new.to_csv(tmp_path / "new.csv", index=False)
    options = "--model", finished / "out/model", "--threshold", 0.42, "--precision", 0.99
    shown = qqp("evaluate", tmp_path / "new.csv", *options).out
    expected = precision_score(new["is_duplicate"], model.predict(new) >= 0.42)
    assert f"Threshold 0.42 reaches a precision of {expected:.4f}" in shown
    assert "too few pairs" in shown
