"""A stored index, model or run changes all at once, and loses nothing."""

import errno
import fcntl
import os
import shutil
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from competition import Index, InputError, Model
from competition.cli.search import index as index_command
from competition.outputs import writing
from competition.runtime import folders
from tests.support import ROOT, SAMPLE, contents, read_csv, run_options, sample_rows, write_csv

STORED = ROOT / "tests" / "stored"
FAQ = ["How do I pay?", "Where is my card?"]


@pytest.fixture
def index(model, tmp_path):
    Index.build(FAQ, ids="ab", model=model, retrieval="bm25", output=tmp_path / "index")
    return tmp_path / "index"


def found(folder, query):
    return [(one.id, one.question) for one in Index.load(folder).search([query], top=1)[0]]


def states_during(work, folder, monkeypatch):
    """Copies of the folder as a kill would leave it, before each change that `work` makes."""
    copies, busy = [], []

    def watched(change):
        def copy_then_change(*arguments, **options):
            if not busy:
                busy.append(True)
                copy = folder.with_name(f"killed-{len(copies)}") / folder.name
                copies.append(shutil.copytree(folder, copy))
                busy.clear()
            return change(*arguments, **options)

        return copy_then_change

    with monkeypatch.context() as patched:
        for name in ("rename", "replace", "unlink", "rmdir"):
            patched.setattr(os, name, watched(getattr(os, name)))
        work()
    return copies


@pytest.mark.parametrize("earlier", ["index-1", "index-2"])
@pytest.mark.slow
def test_a_kill_at_any_step_of_a_save_leaves_the_old_index_or_the_new(
    model, tmp_path, monkeypatch, earlier
):
    folder = shutil.copytree(STORED / earlier, tmp_path / "index")
    old_size, new = len(Index.load(folder)), Index.build(FAQ, model=model, retrieval="bm25")
    copies = states_during(lambda: new.save(folder, replace=True), folder, monkeypatch)
    sizes = [len(Index.load(copy)) for copy in copies]
    assert len(sizes) > 20
    assert sizes == [old_size] * sizes.index(2) + [2] * sizes.count(2)
    assert sizes[0] == old_size
    for copy in (copies[0], copies[len(copies) // 2]):
        new.save(copy, replace=True)
        assert {*os.listdir(copy), ".qqp.lock"} == {*os.listdir(folder), ".qqp.lock"}


@pytest.mark.slow
def test_a_kill_while_outputs_move_never_mixes_two_runs(qqp, rerun, tmp_path, monkeypatch):
    out = rerun / "out"

    def seen(folder):
        loss = Model.load(folder / "model").scores["text_stack"]["log_loss"]
        return loss, qqp("importance", "--out", folder).out

    old, write_outputs, copies = seen(out), writing.write_outputs, []

    def watched(*arguments):
        copies.extend(states_during(lambda: write_outputs(*arguments), out, monkeypatch))

    monkeypatch.setattr("competition.pipeline.write_outputs", watched)
    qqp(*run_options(rerun, models="ngram"))
    assert {seen(copy) for copy in copies} == {old, seen(out)}


@pytest.mark.slow
def test_loading_beside_a_writer_gives_whole_versions(model, index):
    versions = [Index.build(FAQ[::step], ids="ab", model=model) for step in (1, -1)]
    done = threading.Event()

    def write():
        for turn in count():
            versions[turn % 2].save(index, replace=True)
            if done.is_set():
                return

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        try:
            assert {found(index, "pay")[0][1] for _ in range(15)} == {FAQ[0]}
        finally:
            done.set()
        writer.result()


def test_writers_at_once_lose_no_batch(index, tmp_path):
    def add(number):
        rows = [["id", "question"], [number, f"Question {number}?"]]
        path = write_csv(tmp_path / f"{number}.csv", rows)
        index_command(path, output=index, add=True)  # Typer's parsing is not safe in threads

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(add, range(3)))
    assert len(Index.load(index)) == 5


def test_a_save_never_overwrites_rows_added_since_the_load(index):
    one, other = Index.load(index), Index.load(index)
    one.remove(["a"])
    one.save(index)
    other.add(["Why?"], ids=["c"])
    other.save(index)
    with pytest.raises(InputError, match="2 of the 3 questions"):
        one.save(index)
    assert len(Index.load(index)) == 3


def test_forgetting_add_is_refused_and_the_advice_works(qqp, finished, index, tmp_path):
    more = write_csv(tmp_path / "more.csv", [["id", "question"], ["c", "Why is it late?"]])
    command = ["index", more, "--model", finished / "out" / "model", "--output", index]
    assert "--replace" in qqp(*command, status=2).err
    qqp(*command, "--add")
    assert "--remove" in qqp(*command, "--add", status=2).err
    qqp(*command, "--remove")
    (tmp_path / "ids.txt").write_text("a\n")
    qqp("index", tmp_path / "ids.txt", "--remove", "--output", index)
    assert (len(Index.load(index)), found(index, "card")) == (1, [("b", FAQ[1])])
    qqp(*command, "--replace")
    assert (len(Index.load(index)), found(index, "late")) == (1, [("c", "Why is it late?")])


@pytest.mark.slow
def test_other_training_data_leaves_kaggles_test_file_and_keeps_the_model(qqp, rerun, monkeypatch):
    monkeypatch.chdir(rerun)
    shutil.copytree(SAMPLE, "data")
    qqp(*run_options(rerun, data=None, train="data/train.csv", models="ngram", name="run"))
    submission, scores = read_csv("out/submission.csv"), Model.load("out/model").scores
    other = write_csv(rerun / "data" / "other.csv", sample_rows()[:150])
    said = qqp(*run_options(rerun, data=None, train=other, models="ngram")).err
    assert "0 test pairs" in said
    assert Model.load("out/history/run/model").scores == scores
    assert submission in [read_csv(path) for path in (rerun / "out" / "history").rglob("*.csv")]


def test_a_replaced_file_keeps_its_permissions(qqp, finished, index, tmp_path):
    paths = index / "questions.parquet", tmp_path / "scores.csv"
    for path in paths:
        path.touch()
        path.chmod(0o600)
    Index.load(index).save(index)
    qqp("predict", SAMPLE / "test.csv", "--model", finished / "out/model", "--output", paths[1])
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o600] * 2


def test_a_rebuild_never_drops_stored_ids_or_answers_unasked(model, tmp_path):
    table = {"id": ["a", "b"], "question": FAQ, "answer": ["By card", "In the post"]}
    Index.build(table, model=model, output=tmp_path)
    with pytest.raises(InputError, match="answer, id would vanish"):
        Index.build(FAQ, model=model, output=tmp_path)
    Index.build(table | {"answer": ["In cash", "Lost"]}, model=model, output=tmp_path)
    assert Index.load(tmp_path).search(FAQ)[0][0].fields == {"answer": "In cash"}


def test_add_refuses_another_model(qqp, index, tmp_path):
    more = write_csv(tmp_path / "more.csv", [["id", "question"], ["c", "Why?"]])
    command = ["index", more, "--add", "--model", STORED / "index-2/model", "--output", index]
    assert "own model" in qqp(*command, status=2).err


def test_replacing_a_copy_made_of_links_leaves_the_original(model, index, tmp_path):
    before = contents(index)
    copy = shutil.copytree(index, tmp_path / "copy", copy_function=os.symlink)
    Index.build(["Why?"], model=model, output=copy, replace=True)
    assert (len(Index.load(copy)), contents(index)) == (1, before)


def test_a_share_without_chmod_or_links_works_and_one_without_locks_says_so(
    qqp, rerun, index, monkeypatch
):
    def refusing(number):
        def refuse(*_, **__):
            raise OSError(number, os.strerror(number))

        return refuse

    for name in ("chmod", "link"):
        monkeypatch.setattr(os, name, refusing(errno.EPERM))
    qqp(*run_options(rerun, models="ngram"))
    assert list(Model.load(rerun / "out/model").scores) == ["ngram", "text_stack"]
    monkeypatch.setattr(fcntl, "flock", refusing(errno.ENOLCK))
    with pytest.raises(InputError, match="no locks"):
        Index.load(index).save(index)


@pytest.mark.slow
def test_history_stores_equal_weights_once_and_shares_none_with_the_latest_model(
    qqp, tiny_starter, tmp_path
):
    def files(folder):
        return {path.stat().st_ino for path in folder.rglob("entailment*.safetensors")}

    for size, name in ((40, None), (50, None), (60, "last")):
        train = write_csv(tmp_path / "train.csv", sample_rows()[:size])
        qqp(*run_options(tmp_path, data=None, train=train, models="", name=name))
    assert len(list(tmp_path.glob("out/history/*/model"))) == 3
    assert len(files(tmp_path / "out/history")) == 1
    assert len(files(tmp_path / "out")) == 2


@pytest.mark.parametrize("command", ["runs", "run"])
def test_the_links_of_an_earlier_release_are_undone(qqp, rerun, command, monkeypatch):
    out = rerun / "out"
    (folder,) = (path for path in (out / "history").iterdir() if path.is_dir())
    shutil.copytree(out / "model", folder / "model", copy_function=os.link)
    kept = contents(folder / "model")

    def as_on_windows(source, target, usual=os.rename):
        if os.path.exists(target):
            raise FileExistsError(errno.EEXIST, "Cannot create a file that exists")
        usual(source, target)

    monkeypatch.setattr(os, "rename", as_on_windows)
    qqp(*(["runs", "--out", out] if command == "runs" else run_options(rerun, models="ngram")))
    for path in (out / "model").glob("*.safetensors"):
        path.write_bytes(b"what cp would write")
    assert contents(folder / "model") == kept


def test_outputs_reach_a_history_on_another_disk(qqp, rerun, monkeypatch):
    def within_a_disk(source, target, usual=os.replace):
        if ".qqp-pending" in str(source) and "history" in str(target):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        usual(source, target)

    monkeypatch.setattr(os, "replace", within_a_disk)
    qqp(*run_options(rerun, name="far"))
    assert Model.load(rerun / "out/history/far/model").scores


@pytest.mark.parametrize("moved", [0, 9, 25])
def test_after_a_kill_among_the_moves_the_run_is_listed_and_its_command_works(
    qqp, rerun, monkeypatch, moved
):
    move, steps = folders.move_file, count()

    def killed(*paths):
        if next(steps) == moved:
            raise KeyboardInterrupt
        move(*paths)

    command = run_options(rerun, name="mine")
    with monkeypatch.context() as patched:
        patched.setattr(folders, "move_file", killed)
        qqp(*command, status=130)
    assert "mine" in qqp("runs", "--out", rerun / "out").out
    assert "already" in qqp(*command, "--seed", 5, status=2).err
    qqp(*command)
    assert "already" in qqp(*command, status=2).err
