import os

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from competition.runtime import compute, machine
from competition.runtime.cache import Cache
from competition.runtime.jobs import ThisProcess
from competition.runtime.scheduling import GIB, WORKER_BYTES, Needs, schedule
from competition.runtime.shared_file import read_shared, write_shared
from competition.runtime.threads import thread_limit

PLENTY = 1000 * GIB


@pytest.mark.parametrize(
    ("jobs", "needs", "gpu_slots", "expected"),
    [
        (15, Needs(), 0, (8, 1)),
        (2, Needs(), 0, (2, 4)),
        (15, Needs(), 1, (2, 4)),
        (15, Needs(gpu=False), 1, (8, 1)),
    ],
)
def test_eight_cores_are_all_used(jobs, needs, gpu_slots, expected):
    assert schedule(jobs, needs, 8, PLENTY, gpu_slots)[:2] == expected


def test_a_gpus_workers_leave_room_for_cuda_in_the_hosts_memory():
    assert schedule(15, Needs(GIB), 8, 6 * GIB).workers == 4
    assert schedule(15, Needs(GIB), 8, 6 * GIB, gpu_slots=4).workers == 2


@given(st.integers(1, 200), st.integers(1, 64), st.integers(0, 4 * GIB), st.integers(0, 32 * GIB))
def test_memory_limits_the_workers_and_never_changes_the_threads(jobs, cores, each, memory):
    chosen = schedule(jobs, Needs(each), cores, memory)
    assert chosen.threads == schedule(jobs, Needs(each), cores, PLENTY).threads
    assert 1 <= chosen.workers * chosen.threads <= cores
    assert chosen.workers == 1 or chosen.workers * (WORKER_BYTES + each) <= memory


def threads_of_the_job(shared, job, task):
    return {"threads": np.array([pa.cpu_count()])}


def test_a_resumed_job_keeps_the_threads_that_the_full_list_gives_it(tmp_path, monkeypatch, caplog):
    caplog.set_level("INFO", "competition")
    monkeypatch.setattr("joblib.cpu_count", lambda: 4)
    monkeypatch.setattr(compute, "Processes", lambda *_: ThisProcess())
    monkeypatch.setattr(compute, "code_digest", str)
    four_cores = compute.Compute(Cache(tmp_path), starts_processes=True, threads=4)
    for stops_after in (1, 2):
        results = four_cores.map("fits", threads_of_the_job, None, [0, 1])
        assert [next(results)["threads"][0] for _ in range(stops_after)] == [2] * stops_after
        results.close()
    assert "fits: 1 worker(s) with 2 thread(s) each, as 2 job(s) share 4 core(s)" in caplog.text


@pytest.mark.parametrize(
    ("variable", "asked", "expected"),
    [("", None, 3), ("1", None, 1), ("2,1", None, 2), ("1", 8, 3)],
)
def test_threads_follow_the_quota_and_omp_num_threads(variable, asked, expected, monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 3)
    monkeypatch.setitem(os.environ, "OMP_NUM_THREADS", variable)
    with thread_limit(asked) as threads:
        assert threads == expected


def test_a_containers_memory_limit_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "CGROUP_LIMITS", [tmp_path / "memory.max"])
    (tmp_path / "memory.max").write_text("max\n")
    assert machine.memory_for_workers() > 0
    (tmp_path / "memory.max").write_text("1000000\n")
    assert machine.memory_for_workers() == 0


def test_shared_arrays_come_back_equal_and_a_write_stays_private(tmp_path):
    value = {"large": np.arange(10**5), "odd": np.ones(70_001, np.int8), "small": np.ones(3)}
    texts = pa.array(["Why?"] * 10**5)
    write_shared((value, texts), tmp_path / "shared")
    read_shared(tmp_path / "shared")[0]["large"][0] = -1
    arrays, read_texts = read_shared(tmp_path / "shared")
    np.testing.assert_equal(arrays, value)
    assert read_texts == texts
    assert (tmp_path / "shared").stat().st_size < 2000
