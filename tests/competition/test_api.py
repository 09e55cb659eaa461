"""The package inside someone else's program."""

import multiprocessing
import pickle
import shutil
import subprocess
import sys
import tomllib
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

import competition
from competition import (
    Index,
    InputError,
    Model,
    run,
    train,
)
from tests.support import (
    ROOT,
    SAMPLE,
    TINY,
    python,
    run_options,
)

LABELLED = pd.read_csv(SAMPLE / "train.csv")
PAIRS = list(zip(LABELLED["question1"], LABELLED["question2"], strict=True))
QUICK = {"config": TINY, "vectors": "train", "device": "cpu"}
TRAIN, TEST = (pd.read_csv(SAMPLE / f"{name}.csv") for name in ("train", "test"))
SMALL = {"config": TINY, "vectors": "train", "device": "cpu"}


@pytest.mark.slow
def test_train_gives_a_runs_model_and_leaves_no_trace(qqp, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    before = torch.get_rng_state(), torch.get_num_threads(), pa.cpu_count()
    trained = train(LABELLED, **QUICK)
    assert not list(tmp_path.iterdir())
    assert capsys.readouterr() == ("", "")
    assert torch.equal(torch.get_rng_state(), before[0])
    assert (torch.get_num_threads(), pa.cpu_count()) == before[1:]

    qqp(*run_options(tmp_path, data=None, train=SAMPLE / "train.csv"))
    trained.save("saved")
    for name in ("saved", "out/model"):
        assert np.array_equal(Model.load(name, device="cpu").predict(PAIRS), trained.predict(PAIRS))
        assert Model.load(name).scores == trained.scores


@pytest.mark.slow
def test_train_takes_any_table_and_a_cache(tmp_path):
    options = QUICK | {
        "models": ["ngram"],
        "cache": tmp_path,
        "config": tomllib.loads(TINY.read_text()),
    }
    expected = train(SAMPLE / "train.csv", **options).scores
    cached = set(tmp_path.iterdir())
    renamed = LABELLED.set_axis(["n", "a", "b", "y"], axis=1).astype({"y": bool})
    named = {"question1": "a", "question2": "b", "label": "y"}
    assert train(renamed, columns=named, **options).scores == expected
    rows = LABELLED.iloc[:, 1:].to_numpy().tolist()
    for table in (pa.table(LABELLED), LABELLED.to_dict("records"), rows):
        assert train(table, **options).scores == expected
    assert set(tmp_path.iterdir()) == cached
    with pytest.raises(InputError, match="no is_duplicate column"):
        train(LABELLED.iloc[:, :3], **options)
    with pytest.raises(InputError, match="Unknown preset"):
        train(LABELLED, preset="small", **options)


def test_predict_takes_tables_and_scores_every_row(model):
    pairs = [*PAIRS[:3], PAIRS[0], ("", ""), ("42", "Why?")]
    frame = pd.DataFrame([*pairs[:4], (None, np.nan), (42, "Why?")], columns=["q1", "q2"])
    frame = frame.assign(id=7, other=object())
    expected = model.predict(pairs)
    arrow = pa.table(pd.DataFrame(pairs, columns=["question1", "question2"]))
    for table in (frame, frame.to_dict("records"), frame.to_dict("list"), arrow, arrow.to_pylist()):
        assert np.array_equal(model.predict(table), expected)
    renamed = frame.rename(columns={"q1": "ticket"})
    assert np.array_equal(model.predict(renamed, columns={"question1": "ticket"}), expected)
    for unusable in (
        renamed,
        [{"q1": "a", "q2": "b"}, {"q1": "a"}],
        [("a", "b"), {"x": 1, "y": 2}],
    ):
        with pytest.raises(InputError):
            model.predict(unusable)


def test_an_index_takes_tables_and_a_loaded_model(model, tmp_path):
    frame = pd.DataFrame({"id": [7, 9], "question": ["How do I pay?", "Where is my card?"]})
    for table in (frame, frame.set_index("id"), pa.table(frame), frame.to_dict("records")):
        index = Index.build(table, model=model)
        assert [matches[0].id for matches in index.search(table)] == ["7", "9"]
    index.save(tmp_path / "index")
    assert Index.load(tmp_path / "index", device="cpu").search(frame) == index.search(
        frame["question"]
    )


@pytest.mark.slow
def test_threads_and_pickles_give_the_same_answers(model):
    index, queries = Index.build(LABELLED["question1"], model=model), LABELLED["question2"][:5]
    copy = pickle.loads(pickle.dumps(index))
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(copy.search, [queries] * 6)) == [index.search(queries)] * 6
        scores = list(pool.map(pickle.loads(pickle.dumps(model)).predict, [PAIRS * 3] * 6))
    assert np.allclose(scores, model.predict(PAIRS * 3), atol=1e-5)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork here")
@pytest.mark.slow
def test_a_script_trains_with_no_main_guard_and_then_forks(tmp_path):
    script = f"""
        import multiprocessing
        import pandas as pd
        import competition

        print("started")
        pairs = pd.concat([pd.read_csv({str(SAMPLE / "train.csv")!r})] * 15).drop(columns="id")
        options = dict(config={str(TINY)!r}, vectors="train", device="cpu")
        model = competition.train(pairs, models=["gru"], **options)
        index = competition.Index.build(pairs["question1"], model=model)

        def answers(model):
            return round(model.predict(pairs).mean(), 4), index.search(["Why?"])[0][0].question

        expected = answers(model)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map_async(answers, [model] * 2).get(100) == [expected] * 2)
    """
    assert python(script, tmp_path).split() == ["started", "True"]


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork here")
@pytest.mark.slow
def test_a_child_forked_as_threads_end_can_multiply(tmp_path):
    script = """
        import os, signal, threading, torch
        import competition.runtime.threads

        square = torch.ones(200, 200)
        for _ in range(40):
            threads = [threading.Thread(target=square.mm, args=[square]) for _ in range(4)]
            for step in (threading.Thread.start, threading.Thread.join):
                list(map(step, threads))
            if not os.fork():
                signal.alarm(20)
                os._exit(int(square.mm(square)[0, 0]))
            print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert python(script, tmp_path).split() == ["200"] * 40


@pytest.mark.slow
def test_the_wheel_adds_one_name_and_needs_nowhere_to_write(tmp_path):
    source = tmp_path / "source"
    for name in ("competition", "features", "models"):
        skipped = shutil.ignore_patterns(
            "__pycache__", *["features", "models"] * (name == "competition")
        )
        shutil.copytree(ROOT / name, source / name, ignore=skipped)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    # Without the links, as Git leaves a checkout on Windows.
    script = "from competition.features import arrays; print(arrays.__file__)"
    assert python(script, tmp_path, source).startswith(str(source / "features"))

    python("from setuptools.build_meta import build_wheel; build_wheel('..')", source, "")
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        names = {name for name in wheel.namelist() if ".dist-info" not in name}
    assert {name.split("/")[0] for name in names} == {"competition"}
    for top, inside in (
        ("competition", ""),
        ("features", "competition/"),
        ("models", "competition/"),
    ):
        for path in (source / top).rglob("*.py"):
            assert inside + path.relative_to(source).as_posix() in names

    (tmp_path / "models.py").write_text("MINE = True")
    script = """
        import models
        from competition import Model
        from competition.features import arrays

        print(models.MINE, "site" in arrays.__file__, arrays.take_rows.stats.cache_path)
    """
    # Numba may look only in NUMBA_CACHE_DIR, which is unset: it finds nowhere to write.
    nowhere = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": ""}
    assert python(script, tmp_path, tmp_path / "site", **nowhere).split() == [
        "True",
        "True",
        "None",
    ]


def test_python_m_prints_the_version():
    command = [sys.executable, "-m", "competition", "--version"]
    assert (
        subprocess.check_output(command, cwd=ROOT, text=True) == f"qqp {competition.__version__}\n"
    )


@pytest.mark.slow
def test_a_run_on_pairs_imports_nothing_from_search_or_dedupe(tmp_path):
    script = f"""
        import sys
        from competition import run
        run({str(SAMPLE / "train.csv")!r}, preset="quick", models=["ngram"], vectors="train")
        print([name for name in sys.modules if name.split(".")[-1] in ("search", "deduplication")
               and name.startswith("competition")])
    """
    assert python(script, tmp_path).strip() == "[]"


@pytest.mark.slow
def test_a_result_displays_its_scores():
    result = run(
        SAMPLE / "train.csv", config=TINY, vectors="train", preset="quick", models=["ngram"]
    )
    for shown in (repr(result), result._repr_html_()):
        assert f"{result.scores['text_stack']['log_loss']:.4f}" in shown


@pytest.mark.slow
def test_run_needs_no_folder_and_no_test_pairs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = run(TRAIN, models=["ngram"], **SMALL)
    assert (result.submission, result.features()[1], list(tmp_path.iterdir())) == (None, None, [])
    assert len(result.features()[0]) == len(TRAIN)
