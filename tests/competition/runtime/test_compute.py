"""Nothing is lost: kills, damage, a full disk, and runs side by side."""

import errno
import os
import signal

import pytest

from competition.runtime.jobs import ThisProcess
from competition.runtime.threads import thread_limit
from competition.runtime.workers import Processes
from tests.support import (
    config_with,
    contents,
    run_options,
    sample_rows,
    start,
    wait_until,
    write_csv,
)

RESULTS = ("submission.csv", "oof.parquet", "test_predictions.parquet")


def results(out):
    return [(out / name).read_bytes() for name in RESULTS]


@pytest.mark.slow
def test_runs_resume_after_ctrl_c_and_a_kill_with_the_same_bytes(qqp, tmp_path, monkeypatch):
    # Enough test rows for the run to use worker processes.
    pairs = [
        [f"{row[1]} {n}" if n else row[1], row[2]]
        for n in range(64)
        for row in sample_rows("test")[1:]
    ]
    test = write_csv(tmp_path / "test.csv", [["q1", "q2"], *pairs])
    given = {"test": test, "config": config_with(tmp_path, "chunk_rows = 1000", "seeds = 2")}
    cache = tmp_path / "cache"
    for stop, status in ((signal.SIGINT, 130), (signal.SIGKILL, -9)):
        done = len(list(cache.glob("gru-*")))
        process = start(*run_options(tmp_path, **given))
        wait_until(lambda done=done: len(list(cache.glob("gru-*"))) > done)
        (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
        said = process.communicate(timeout=60)[0]  # ends only once the workers have, too
        assert process.returncode == status
        assert "Traceback" not in said
        assert not (tmp_path / "out" / "submission.csv").exists()

    def as_a_worker_would(self, *arguments):
        with thread_limit(1):
            done = list(ThisProcess().map(*arguments))
        yield from done

    # The runs above used real workers. Starting more would only take a minute of imports.
    monkeypatch.setattr(Processes, "map", as_a_worker_would)
    kept = {path: path.stat().st_mtime_ns for path in cache.glob("[!.]*")}
    qqp(*run_options(tmp_path, **given))
    assert {path: path.stat().st_mtime_ns for path in kept} == kept
    qqp(*run_options(tmp_path / "straight", **given))
    assert results(tmp_path / "out") == results(tmp_path / "straight" / "out")


@pytest.mark.slow
def test_damaged_cache_entries_are_recomputed(qqp, rerun, finished):
    for number, path in enumerate(sorted((rerun / "cache").iterdir())):
        content = path.read_bytes()
        path.write_bytes([b"", content[:-9], content[:-1] + bytes([content[-1] ^ 1])][number % 3])
    qqp(*run_options(rerun))
    assert results(rerun / "out") == results(finished / "out")
    assert contents(rerun / "cache") == contents(finished / "cache")


def test_a_full_disk_is_named_and_leaves_the_earlier_outputs(qqp, rerun, finished, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("competition.outputs.writing.render_report", full)
    assert "the disk is full" in qqp(*run_options(rerun, test_prior=0.1), status=2).err
    assert contents(rerun / "out") == contents(finished / "out")


@pytest.mark.slow
def test_two_runs_share_a_cache(tmp_path):
    runs = [
        start(*run_options(tmp_path, out=tmp_path / name, threads=1, models="ngram"))
        for name in "ab"
    ]
    for process in runs:
        said = process.communicate(timeout=300)[0]
        assert process.returncode == 0, said
    assert results(tmp_path / "a") == results(tmp_path / "b")
