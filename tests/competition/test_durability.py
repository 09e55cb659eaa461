"""Nothing is lost: kills, damage, a full disk, and runs side by side."""

import errno
import os
import signal

import pytest

from competition import digests, outputs
from competition.files import exclusive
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


def test_runs_resume_after_ctrl_c_and_a_kill_with_the_same_bytes(qqp, tmp_path):
    # Enough test rows for the run to use worker processes.
    pairs = [
        [f"{row[1]} {n}" if n else row[1], row[2]]
        for n in range(64)
        for row in sample_rows("test")[1:]
    ]
    test = write_csv(tmp_path / "test.csv", [["q1", "q2"], *pairs])
    given = {"test": test, "config": config_with(tmp_path, "chunk_rows = 200")}
    cache = tmp_path / "cache"
    for stop, entry, status in ((signal.SIGINT, "gru-*", 130), (signal.SIGKILL, "test-gru-*", -9)):
        process = start(*run_options(tmp_path, **given))
        wait_until(lambda entry=entry: any(cache.glob(entry)))
        (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
        said = process.communicate(timeout=60)[0]  # ends only once the workers have, too
        assert process.returncode == status
        assert "Traceback" not in said
        assert not (tmp_path / "out" / "submission.csv").exists()

    kept = {path: path.stat().st_mtime_ns for path in cache.glob("[!.]*")}
    qqp(*run_options(tmp_path, **given))
    assert {path: path.stat().st_mtime_ns for path in kept} == kept
    qqp(*run_options(tmp_path / "straight", **given))
    assert results(tmp_path / "out") == results(tmp_path / "straight" / "out")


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

    monkeypatch.setattr(outputs, "render_report", full)
    assert "the disk is full" in qqp(*run_options(rerun, test_prior=0.1), status=2).err
    assert contents(rerun / "out") == contents(finished / "out")


def test_two_runs_share_a_cache(tmp_path):
    runs = [start(*run_options(tmp_path, out=tmp_path / name, threads=1)) for name in "ab"]
    for process in runs:
        said = process.communicate(timeout=300)[0]
        assert process.returncode == 0, said
    assert results(tmp_path / "a") == results(tmp_path / "b")


def test_a_second_run_on_one_folder_is_refused(qqp, tmp_path):
    with exclusive(tmp_path / "out"):
        assert "another run" in qqp(*run_options(tmp_path), status=2).err


def test_someone_elses_model_folder_is_never_replaced(qqp, tmp_path):
    (tmp_path / "out" / "model").mkdir(parents=True)
    (tmp_path / "out" / "model" / "thesis.txt").write_text("mine")
    assert "would be lost" in qqp(*run_options(tmp_path), status=2).err


@pytest.mark.parametrize(("edit", "changes"), [("size = 2", True), ("size = 1  # why", False)])
def test_the_code_digest_follows_imports_but_not_comments(tmp_path, monkeypatch, edit, changes):
    monkeypatch.setattr(digests, "ROOT", tmp_path)
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / "net.py").write_text("from models import layer")
    found = []
    for source in ("size = 1", edit):
        (tmp_path / "models" / "layer.py").write_text(source)
        found.append(digests.code_digest.__wrapped__("models.net"))
    assert (found[0] != found[1]) == changes
