import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.metrics import average_precision_score, log_loss, precision_score

from competition import evaluate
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
    why = model.explain(*PAIR, prior=0.04)
    pushed = expit(why.base_logit + sum(one.push for one in why.contributions))
    assert [why.probability, pushed] == pytest.approx([shown, shown], abs=1e-5)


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


def test_evaluate_weighs_the_rows_to_a_prior_in_python_and_in_json(qqp, finished, model, tmp_path):
    new = TRAIN.assign(question1="So " + TRAIN["question1"])
    labels, chances = new["is_duplicate"], model.predict(new, prior=0.04)
    weights = np.where(labels == 1, 0.04 / labels.mean(), 0.96 / (1 - labels.mean()))
    result = evaluate(new, model=model, prior=0.04, threshold=1, precision=0.5)
    assert result.log_loss.value == pytest.approx(log_loss(labels, chances, sample_weight=weights))
    expected = average_precision_score(labels, chances, sample_weight=weights)
    assert result.average_precision == pytest.approx(expected)

    new.to_csv(tmp_path / "new.csv", index=False)
    options = "--model", finished / "out/model", "--prior", 0.04, "--threshold", 1
    shown = qqp("evaluate", tmp_path / "new.csv", *options, "--precision", 0.5, "--json").out
    assert json.loads(shown) == result.to_dict()
    assert json.loads(shown)["at_threshold"]["precision"]["value"] is None


@pytest.mark.parametrize("last_id", ["211", "x"])  # the last block alone may make the ids text
def test_predict_writes_decisions_to_csv_and_parquet(
    qqp, finished, model, tmp_path, monkeypatch, last_id
):
    monkeypatch.setattr("competition.reading.delimited.BLOCK_ROWS", 50)
    monkeypatch.setattr("competition.reading.pairs.BLOCK_ROWS", 50)
    TRAIN.assign(id=[*TRAIN["id"][:-1], last_id]).to_csv(tmp_path / "pairs.csv", index=False)
    chances = model.predict(TRAIN)
    options = "--model", finished / "out/model", "--threshold", 0.4
    for name, read in (("p.csv", pd.read_csv), ("p.parquet", pd.read_parquet)):
        qqp("predict", tmp_path / "pairs.csv", "--output", tmp_path / name, *options)
        written = read(tmp_path / name)
        assert list(written) == ["test_id", "is_duplicate", "decision"]
        assert written["test_id"].equals(pd.read_csv(tmp_path / "pairs.csv")["id"])
        assert written["is_duplicate"].to_numpy() == pytest.approx(chances, abs=1e-5)
        assert written["decision"].tolist() == (chances >= 0.4).tolist()
    assert qqp("predict", "--pair", *PAIR, *options[:3], 0).out.endswith(",1\n")
