import os

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from competition.columns.base_models import CrossEncoder
from competition.columns.jobs import COPIES_OF_WEIGHTS, needs_of
from competition.runtime import compute, machine
from competition.runtime.cache import Cache
from competition.runtime.jobs import ThisProcess
from competition.runtime.scheduling import GIB, WORKER_BYTES, Needs, schedule
from competition.runtime.shared_file import read_shared, write_shared
from competition.runtime.threads import thread_limit

PLENTY = 1000 * GIB


@pytest.mark.parametrize(
    ("jobs", "cores", "slots", "expected"),
    [
        (15, 8, "", (8, 1)),
        (2, 8, "", (2, 4)),
        (15, 8, "0", (2, 4)),
        (15, 8, "0000", (8, 1)),
        (15, 2, "000", (2, 1)),
        (15, 2, "0101", (4, 1)),
    ],
)
def test_all_cores_and_gpus_are_used(jobs, cores, slots, expected):
    assert schedule(jobs, Needs(), cores, PLENTY, tuple(slots))[:2] == expected


def test_a_gpus_workers_leave_room_for_cuda_in_the_hosts_memory_and_share_the_cores():
    assert schedule(15, Needs(GIB), 8, 6 * GIB)[:2] == (4, 1)
    assert schedule(15, Needs(GIB), 8, 6 * GIB, tuple("0000"))[:2] == (2, 4)


def test_colab_scores_the_test_pairs_with_two_workers():
    def megabytes(count):
        return np.empty(count * 10**6, np.uint8)

    def needs(fit_count):
        table = megabytes(197)  # DeBERTa-v3-base's token vectors
        fits = [{"table": table, "layers": megabytes(172)} for _ in range(fit_count)]
        return needs_of([CrossEncoder("transformer", "transformer", None, fits)], 25_000)

    assert needs(2).memory - needs(1).memory == COPIES_OF_WEIGHTS * 172 * 10**6
    # Three quarters of its 12.7 GiB, less 4 GiB for the main process.
    assert schedule(94, needs(1), 2, int(5.5 * GIB), tuple("00")).workers == 2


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
