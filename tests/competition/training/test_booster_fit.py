import numpy as np
import pytest

from competition.runtime import compute
from competition.training import booster_fit
from competition.training.booster_fit import BoosterJob, StackData, fit_boosters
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


@pytest.mark.parametrize("booster_device", ["cuda", "cpu"])
def test_only_xgboost_gets_the_gpu_and_only_if_it_can_use_it(booster_device, monkeypatch):
    monkeypatch.setattr("competition.runtime.jobs.local_device", lambda device: device)
    monkeypatch.setattr(
        booster_fit, "_fit", lambda data, job, task: {"ran": np.array([job.name, task.device])}
    )
    data = StackData([], {}, np.array([0, 1]), np.array([0, 1]), labelled_count=2)
    names = ["lightgbm", "xgboost", "xgboost", "linear"]
    machine = compute.Compute(device="cuda", worker_device="cuda", booster_device=booster_device)
    fits = fit_boosters(data, [BoosterJob(name, None, 0, 0) for name in names], machine)
    assert [fit["ran"].tolist() for fit in fits] == [
        ["lightgbm", "cpu"],
        ["xgboost", booster_device],
        ["xgboost", booster_device],
        ["linear", "cpu"],
    ]
