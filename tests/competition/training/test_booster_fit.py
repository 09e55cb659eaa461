import pytest

from competition.runtime import compute
from competition.training import booster_fit
from tests.support import run_options


@pytest.mark.slow
def test_boosters_fitted_by_workers_give_the_same_submission(qqp, finished, rerun, monkeypatch):
    for path in [*rerun.glob("cache/lightgbm-*"), *rerun.glob("cache/xgboost-*")]:
        path.unlink()
    monkeypatch.setattr(booster_fit, "ROWS_WORTH_WORKERS", 0)
    monkeypatch.setattr(compute.Compute, "for_rows", lambda self, rows: self)
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    assert "boosters: 2 worker(s)" in qqp(*run_options(rerun, threads=2)).err
    written, expected = (one / "out/submission.csv" for one in (rerun, finished))
    assert written.read_bytes() == expected.read_bytes()
