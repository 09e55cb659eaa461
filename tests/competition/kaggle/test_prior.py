import hashlib
import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.metrics import log_loss

from competition.kaggle import prior
from competition.reading.input_files import InputFile
from competition.reading.layout import Reading
from competition.reading.pairs import read_pairs
from tests.support import (
    SAMPLE,
    run_options,
    write_csv,
)


def test_the_loss_at_the_test_prior_is_a_weighted_loss_of_corrected_predictions(qqp, rerun):
    assert "test prior" not in qqp(*run_options(rerun)).out
    shown = qqp(*run_options(rerun, test_prior=0.17)).out
    rows = pd.read_parquet(rerun / "out" / "oof.parquet")
    labels, rate = rows["is_duplicate"], rows["is_duplicate"].mean()
    corrected = expit(logit(rows["final_stack"]) + logit(0.17) - logit(rate))
    weights = np.where(labels, 0.17 / rate, 0.83 / (1 - rate))
    expected = log_loss(labels, corrected, sample_weight=weights)
    scores = json.loads((rerun / "out" / "metrics.json").read_bytes())["models"]
    assert scores["final_stack"]["log_loss_at_test_prior"] == pytest.approx(expected, abs=1e-5)
    assert f"{expected:.4f}" in shown
    assert f"{expected:.4f}" in (rerun / "out" / "report.html").read_text("utf-8")


def submitted(folder):
    return pd.read_csv(folder / "out" / "submission.csv")["is_duplicate"].to_numpy()


def test_a_prior_moves_the_submission_alone(qqp, rerun, finished):
    result = qqp(*run_options(rerun, test_prior=0.1))
    rate = pd.read_csv(SAMPLE / "train.csv")["is_duplicate"].mean()
    moved = logit(submitted(rerun)) - logit(submitted(finished))
    assert moved == pytest.approx(np.full(50, logit(0.1) - logit(rate)), abs=1e-3)
    assert "10.00%" in result.err
    name = "out/test_predictions.parquet"
    assert (rerun / name).read_bytes() == (finished / name).read_bytes()


@pytest.mark.slow
def test_kaggles_file_is_known_by_its_size_and_first_rows(qqp, rerun, finished, monkeypatch):
    monkeypatch.setattr(prior, "KAGGLE_ROWS", 50)
    assert "rior" not in qqp(*run_options(rerun)).err
    assert "not Kaggle's" in (rerun / "out/metrics.json").read_text()
    head = prior.head_digest(read_pairs(InputFile(SAMPLE / "test.csv"), Reading()))
    monkeypatch.setattr(prior, "KAGGLE_HEAD_DIGEST", head)
    assert "leaderboard" in qqp(*run_options(rerun)).err
    moved = logit(submitted(rerun)) - logit(submitted(finished))
    assert -1.5 < moved.min() < moved.max() - 0.1 < -1
    qqp(*run_options(rerun, test_prior="none"))
    assert np.array_equal(submitted(rerun), submitted(finished))


def test_the_digest_that_knows_kaggles_file_never_changes(tmp_path):
    # Kaggle's rows cannot be committed, so this pins the recipe that gave the constant.
    rows = [["test_id", "question1", "question2"], *([n, "Où?", ' "x" '] for n in range(501))]
    head = read_pairs(InputFile(write_csv(tmp_path / "test.csv", rows)), Reading())
    columns = [[f'"{n}"' for n in range(500)], [r'"O\u00f9?"'] * 500, [r'"\"x\""'] * 500]
    spelled = "[" + ", ".join("[" + ", ".join(column) + "]" for column in columns) + "]"
    assert prior.head_digest(head) == hashlib.sha256(spelled.encode()).hexdigest()[:24]
    assert prior.KAGGLE_HEAD_DIGEST == "112e2b49bae6b85b8faf9fdc"
