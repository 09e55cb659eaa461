"""The library leaves the program around it alone, and its memory follows the size of the text."""

import csv
import logging
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
import torch

from competition import Index, Model, train
from competition.deduplication import linkage
from competition.reading.input_files import InputFile
from competition.reading.layout import Reading
from competition.reading.pairs import read_pairs
from competition.runtime import threads
from tests.support import ROOT, TINY, sample_rows, wait_until, write_csv


@pytest.fixture(scope="module")
def loss(tiny_encoder):
    config = tomllib.loads(TINY.read_text()) | {"encoder": tiny_encoder}
    config["transformer"] = {"backbone": tiny_encoder, "epochs": 1, "dropout": 0.1}

    def of_a_new_model(_=None):
        rows = [row[1:] for row in sample_rows()[1:81]]
        model = train(rows, config=config, vectors="train", models=["gru", "transformer"])
        return model.scores["text_stack"]["log_loss"]

    return of_a_new_model


@pytest.mark.slow
def test_nothing_seeds_or_draws_from_the_hosts_random_numbers(loss):
    expected = torch.rand(100_000, generator=torch.Generator().manual_seed(5))
    torch.manual_seed(5)
    drawn = []
    with ThreadPoolExecutor(3) as pool:
        losses = pool.map(loss, range(2))
        loading = pool.submit(Model.load, ROOT / "tests" / "stored" / "index-1" / "model")
        last = pool.submit(list, losses)
        while not (last.done() and loading.done()):
            drawn.append(torch.rand(1))
            time.sleep(0.002)
    assert torch.equal(torch.cat(drawn), expected[: len(drawn)])
    assert len(set(last.result())) == 1


@pytest.mark.slow
def test_training_ignores_the_hosts_gradient_mode_and_dtype(loss):
    expected = loss()
    torch.set_default_dtype(torch.float64)
    try:
        with torch.no_grad(), torch.inference_mode():
            assert loss() == expected
    finally:
        torch.set_default_dtype(torch.float32)


def test_reading_keeps_the_hosts_csv_limit_and_warns_of_dropped_rows(tmp_path, caplog):
    limit, long = csv.field_size_limit(), "x" * 200_000
    path = write_csv(tmp_path / "a.csv", [["id", "q1", "q2"], [1, long, "b"], [1, long, "b"]])
    assert read_pairs(InputFile(path), Reading()).question1.to_pylist() == [long]
    assert csv.field_size_limit() == limit < len(long)
    assert [record.levelno for record in caplog.records] == [logging.WARNING]


def test_indexing_logs_no_debug_lines(model, caplog):
    Index.build(["Why?"], model=model, retrieval="bm25")
    assert not caplog.records


def test_a_fork_waits_only_for_running_threads(monkeypatch):
    wait_until(lambda: not threads._a_native_thread_is_running())  # an earlier pool may still spin
    monkeypatch.setattr(time, "sleep", None)
    threads._before_fork()


def test_evaluate_reports_blank_labels_and_a_mistyped_column(qqp, finished, tmp_path):
    rows = [["q1", "q2", "label"], *([f"a{n}", "b", n % 2] for n in range(6)), ["c", "d", ""]]
    command = ["evaluate", write_csv(tmp_path / "a.csv", rows), "--model", finished / "out/model"]
    assert "left out 1 pair(s) with no label" in qqp(*command).err
    assert "no lable column" in qqp(*command, "--columns", "label=lable", status=2).err


def test_search_copies_a_long_question_once_for_all_queries(model):
    questions = [f"card {number} " + "x" * 20_000 for number in range(50)]
    index = Index.build(questions, model=model, retrieval="bm25")
    usual, counted = pa.default_memory_pool(), pa.proxy_memory_pool(pa.default_memory_pool())
    POOLS.append(counted)
    pa.set_memory_pool(counted)
    try:
        assert len(index.search(["card"] * 100)[99]) == 10
    finally:
        pa.set_memory_pool(usual)
    assert 0 < counted.max_memory() < 20 * sum(map(len, questions))


POOLS = []  # a pool must outlive what it has allocated


@pytest.mark.parametrize("shape", ["hubs", "chain"])
def test_near_identical_rows_are_linked_in_few_rounds(shape, monkeypatch):
    rows, rounds, merges = np.arange(10, 4000), [], linkage._merges
    first = np.repeat(rows, 10)
    second = np.tile(np.arange(10), len(rows))
    second = second if shape == "hubs" else first - 1 - second
    monkeypatch.setattr(linkage, "_merges", lambda *given: rounds.append(1) or merges(*given))
    links = linkage.Links(first, second, np.full(len(first), 5.0))
    assert len(set(linkage.link_groups(4000, links, 0, np.ones((4000, 1)), 20))) == 1
    assert len(rounds) < 150
