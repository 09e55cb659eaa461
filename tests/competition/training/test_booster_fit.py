import pytest

from competition.runtime import compute
from tests.support import run_options

KINDS = ("known", "lightgbm", "xgboost")


@pytest.mark.slow
def test_boosters_fitted_by_workers_give_the_same_submission(qqp, finished, rerun, monkeypatch):
    for path in [one for kind in KINDS for one in rerun.glob(f"cache/{kind}-*")]:
        path.unlink()
    monkeypatch.setattr(compute, "ROWS_WORTH_SHORT_JOBS", 0)
    monkeypatch.setattr(compute.Compute, "for_rows", lambda self, rows: self)
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    said = qqp(*run_options(rerun, threads=2)).err
    assert "known: 2 worker(s)" in said
    assert "boosters: 2 worker(s)" in said
    written, expected = (one / "out/submission.csv" for one in (rerun, finished))
    assert written.read_bytes() == expected.read_bytes()
