"""Encoders, training on groups, dense retrieval, `dedupe` and `evaluate`."""

import multiprocessing
import pickle
import re
import tomllib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from sklearn import metrics

from competition import Index, InputError, Model, train
from competition.models.pretrained.encoder import Encoder
from competition.search import dense
from competition.serving import search_profile
from tests.support import (
    ROOT,
    SAMPLE,
    TINY,
    read_csv,
    write_csv,
)

TOPICS = "sleep cheese butter birds coffee bread python car rain".split()
WORDS = "how why what is the a do i my for good best way make get long much does".split()
FAQ = pd.DataFrame(
    {"id": ["a", "b", "c"], "question": ["refund", "why sleep", ""], "answer": ["=A1", "", "x"]}
)


def in_groups(each, seed):
    rng = np.random.default_rng(seed)
    rows = [(" ".join([topic, *rng.choice(WORDS, 3), topic]), topic) for topic in TOPICS * each]
    return pd.DataFrame(rows, columns=["text", "category"])


@pytest.fixture(scope="module")
def settings(tiny_encoder):
    chosen = {
        "encoder": tiny_encoder,
        "retriever": {"backbone": tiny_encoder, "learning_rate": 0.01},
    }
    return tomllib.loads(TINY.read_text()) | chosen | {"models": ["ngram"], "search_queries": 40}


@pytest.fixture(scope="module")
def trained(settings, tmp_path_factory):
    """The folder of a model trained on groups."""
    columns, folder = {"question": "text", "group": "category"}, tmp_path_factory.mktemp("trained")
    train(in_groups(24, 0), columns=columns, config=settings, vectors="train").save(folder)
    return folder


@pytest.fixture
def plain_model(finished):
    return Model.load(finished / "out" / "model")


@pytest.mark.slow
def test_dense_retrieval_finds_what_shares_no_word(qqp, finished, tiny_encoder, tmp_path):
    FAQ.to_csv(tmp_path / "faq.csv", index=False)
    index = [
        "index",
        tmp_path / "faq.csv",
        "--model",
        finished / "out" / "model",
        "--output",
        tmp_path / "i",
    ]

    def found(*options):
        said = qqp("search", "repayment", "--index", tmp_path / "i", "--top", 1, *options).out
        return [line.split(",") for line in said.splitlines()]

    assert "BM25 alone" in qqp(*index).err  # the tests are offline
    assert found() == [["query", "rank", "question", "probability", "question_id", "answer"]]
    assert "cannot be loaded" in qqp(*index, "--retrieval", "both", status=2).err
    for method in ("both", "dense"):
        qqp(*index, "--retriever", tiny_encoder, "--retrieval", method)
        assert [found()[1][n] for n in (2, 4, 5)] == ["refund", "a", "'=A1"]
    assert len(found("--min-probability", 0.9999)) == 1

    write_csv(tmp_path / "more.csv", [["id", "question", "rank"], ["d", "repayment", "-1"]])
    qqp("index", tmp_path / "more.csv", "--add", "--output", tmp_path / "i")
    header, *rows = found("--top", 2)
    assert header[-2:] == ["answer", "question_rank"]
    assert sorted(row[4:] for row in rows) == [["a", "'=A1", ""], ["d", "", "-1"]]


def test_a_large_collection_gets_bm25_alone_and_is_told(trained, monkeypatch, caplog):
    caplog.set_level("INFO")
    monkeypatch.setattr(search_profile, "MAX_DENSE_ROWS", 1)
    assert Index.build(FAQ, model=trained).search(["repayment"]) == [[]]
    assert "--retrieval both" in caplog.text


@pytest.mark.parametrize("exact_rows", [10, 1000])
def test_adding_and_removing_equal_building_afresh(
    plain_model, tiny_encoder, tmp_path, monkeypatch, exact_rows
):
    table = pd.read_csv(SAMPLE / "train.csv")[:40].drop_duplicates("question1")
    options = {"model": plain_model, "retriever": tiny_encoder}
    queries, table = table["question2"][:30], table.set_axis(["id", "question", "b", "c"], axis=1)

    def best(index):
        return [matches[0].id for matches in index.search(queries[5:])]

    expected = best(Index.build(table[5:], **options))
    monkeypatch.setattr(dense, "EXACT_ROWS", exact_rows)
    index = Index.build(table[:20], **options)
    index.add(table[20:])
    assert len(index) == len(table)
    assert index.search(table[-1:])[0][0].id == str(table["id"].iloc[-1])
    index.remove(table["id"][:5])
    index.save(tmp_path)
    assert (tmp_path / "graph.usearch").exists() == (exact_rows == 10)
    assert best(index) == best(pickle.loads(pickle.dumps(Index.load(tmp_path)))) == expected
    for mistake in (
        lambda: index.remove(["0"]),
        lambda: index.add(table[-1:]),
        lambda: index.add(["No id?"]),
    ):
        with pytest.raises(InputError):
            mistake()


def answers(index):
    return [(one.question, round(one.probability, 4)) for one in index.search(["rain why"] * 9)[8]]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_encoders_serve_threads_and_forks(trained):
    index = Index.build(in_groups(4, 0), model=trained)
    expected = [answers(index)] * 8
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(answers, [index] * 8)) == expected
    with multiprocessing.get_context("fork").Pool(1) as processes:
        assert processes.apply_async(answers, [index]).get(60) == expected[0]


def test_encoding_resumes(plain_model, tiny_encoder, tmp_path, monkeypatch):
    embed, calls = Encoder.embed, []

    def stopping(self, texts):
        calls.append(texts[0].as_py())
        if len(calls) == 2:
            raise KeyboardInterrupt
        return embed(self, texts)

    monkeypatch.setattr(dense, "BLOCK_ROWS", 3)
    monkeypatch.setattr(Encoder, "embed", stopping)
    with pytest.raises(KeyboardInterrupt):
        Index.build(TOPICS, model=plain_model, retriever=tiny_encoder, cache=tmp_path)
    Index.build(TOPICS, model=plain_model, retriever=tiny_encoder, cache=tmp_path)
    assert calls == [TOPICS[place] for place in (0, 3, 3, 6)]


@pytest.mark.parametrize("method", ["auto", "bm25"])
def test_dedupe_returns_every_row_and_scores_each_pair_once(
    qqp, trained, tmp_path, monkeypatch, method
):
    texts = ["rain why rain", "", "=car how car", "rain why rain", "rain is rain", "", "=car a car"]
    rows = [["group", "question"], *([f"g{n}", text] for n, text in enumerate(texts))]
    logits, scored = Model.logits, []

    def noting(self, prepared, *more):
        sides = (prepared.texts.take(rows).to_pylist() for rows in prepared[1:3])
        scored.extend(map(frozenset, zip(*sides, strict=True)))
        return logits(self, prepared, *more)

    monkeypatch.setattr(Model, "logits", noting)
    command = [
        "dedupe",
        write_csv(tmp_path / "q.csv", rows),
        "--model",
        trained,
        "--retrieval",
        method,
    ]
    qqp(*command, "--output", tmp_path / "out.csv")
    assert len(set(scored)) == len(scored) > 0
    header, *found = read_csv(tmp_path / "out.csv")
    assert header[:6] == ["question", "input_group", "group", "keep", "match", "probability"]
    assert [row[1] for row in found] == [row[0] for row in rows[1:]]
    assert found[2][0] == "'=car how car"
    assert "".join(row[2] for row in found) == "0120032"
    assert sorted(row[2] for row in found if row[3] == "1") == ["0", "1", "2", "3"]
    strict = qqp(*command, "--threshold", 1 - 1e-12).out.splitlines()[1:]
    assert "".join(line.split(",")[2] for line in strict) == "0120345"


def test_evaluate_leaves_out_training_pairs(qqp, finished, plain_model, tmp_path):
    options, trained_on = ["--model", finished / "out" / "model"], pd.read_csv(SAMPLE / "train.csv")
    table = trained_on.assign(question1=trained_on["question1"] + "?")
    swapped = trained_on.rename(columns={"question1": "question2", "question2": "question1"})
    pd.concat([table, swapped]).drop(columns="id").to_csv(tmp_path / "a.csv", index=False)
    _, shown, said = qqp("evaluate", tmp_path / "a.csv", *options, "--precision", 0.7)
    assert "left out 212 pair(s) that the model has trained on" in said
    labels, chances = table["is_duplicate"], plain_model.predict(table)
    assert f"Log loss {metrics.log_loss(labels, chances):.4f} (" in shown
    assert f"{metrics.roc_auc_score(labels, chances):.4f} (" in shown
    threshold = float(re.search(r"Threshold (\S+)", shown)[1])
    assert labels[chances >= threshold].mean() > 0.75
    assert "new to the model" in qqp("evaluate", SAMPLE / "train.csv", *options, status=2).err


def test_the_docs_web_service(plain_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Index.build(FAQ, model=plain_model, output="my-index")
    blocks = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text("utf-8"), re.S
    )
    program = {}
    exec(next(block for block in blocks if "FastAPI" in block), program)
    client = TestClient(program["app"])
    (match,) = client.get("/search", params={"q": "refund"}).json()
    assert {key: match[key] for key in match if key != "probability"} == {
        "question": "refund",
        "answer": "=A1",
    }
    assert client.get("/search", params={"q": "a", "top": 0}).status_code == 422
