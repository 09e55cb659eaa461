import pytest
from filelock import FileLock

from tests.support import (
    contents,
    run_options,
)

RESULTS = ("submission.csv", "oof.parquet", "test_predictions.parquet")


def results(out):
    return [(out / name).read_bytes() for name in RESULTS]


def test_a_second_run_on_one_folder_is_refused(qqp, tmp_path):
    (tmp_path / "out").mkdir()
    with FileLock(tmp_path / "out" / ".qqp.lock"):
        assert "another run" in qqp(*run_options(tmp_path), status=2).err


@pytest.mark.parametrize(
    "name",
    [
        "model/thesis.txt",
        "model/model.json",
        "submission.csv",
        "metrics.json",
        "runs.csv",
        "history",
    ],
)
def test_a_run_never_replaces_someone_elses_file(qqp, tmp_path, name):
    path = tmp_path / "out" / name
    path.parent.mkdir(parents=True)
    path.write_text('{"format": 1, "files": {}}')
    before = contents(tmp_path)
    assert "would be lost" in qqp(*run_options(tmp_path), status=2).err
    assert contents(tmp_path) == before


def test_notes_and_edits_among_a_runs_outputs_are_kept(qqp, rerun, finished):
    out = rerun / "out"
    mine = ["model/notes.txt", ".partial/draft.txt", ".lock", "submission.csv"]
    for name in mine:
        (out / name).parent.mkdir(exist_ok=True)
        (out / name).write_text(name)
    assert "submission.csv has changed" in qqp(*run_options(rerun)).err
    (kept,) = out.glob("submission.edited-*.csv")
    assert [path.read_text() for path in (*(out / name for name in mine[:3]), kept)] == mine
    assert results(out) == results(finished / "out")


def test_tune_keeps_what_someone_else_wrote(qqp, rerun):
    out, tune = rerun / "out", ["tune", "--model", "ngram", "--trials", 1, *run_options(rerun)]
    (out / "best.toml").write_text("# my reasons\nseeds = 2\n")
    qqp(*tune)
    assert [path.read_text() for path in out.glob("best.edited*")] == ["# my reasons\nseeds = 2\n"]
    next(out.glob("tuning/ngram-*.csv")).write_text("mine")
    assert "would be lost" in qqp(*tune, status=2).err
