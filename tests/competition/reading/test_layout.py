"""The layouts that this field's tools write, and advice that works when it is followed."""

import json
import re
import shlex
import zipfile

import numpy as np
import pandas as pd
import pytest

from competition import Index, InputError, dedupe, train
from competition.reading.groups import read_training
from competition.reading.input_files import InputFile
from competition.reading.layout import Reading, parse_columns
from competition.reading.questions import read_questions, table_source
from competition.settings import chosen_settings
from tests.support import read_csv, write_csv

THINGS = "kettle lamp tent bike oven clock boat fence sofa drill".split()
TRIPLES = [
    (f"Can a {one} rust?", f"Does a {one} get rusty?", f"Who sells a {one}?") for one in THINGS
]
TICKETS = [["id", "Title", "text"], ["a", "Oven stays cold", "Since May."], ["b", "Lamp hums", ""]]


@pytest.fixture
def with_model(qqp, finished, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words, **options: qqp(*words, "--model", finished / "out/model", **options)


def training(given, columns=None):
    reading = Reading(columns=parse_columns(columns))
    return read_training(table_source(given, reading), reading)


def as_rows(pairs):
    return sorted(
        zip(pairs.question1.to_pylist(), pairs.question2.to_pylist(), pairs.labels, strict=True)
    )


def advice(message):
    return shlex.split(
        re.search(r"(--no-header )?--columns \S+?(?=\.\s*$|\.\s)", message.split("use ")[-1])[0]
    )


def test_an_unused_title_is_reported_with_a_way_to_join_it(with_model, qqp):
    said = with_model("index", write_csv("t.csv", TICKETS), "--output", "plain").err
    assert "question, id, Title" in said
    with_model("index", "t.csv", "--output", "joined", *advice(said.splitlines()[0]))
    assert "Oven stays cold Since May." in qqp("search", "oven cold", "--index", "joined").out
    for twice in ("question=title+Title", "question=title,question=text"):
        assert "twice" in with_model("dedupe", "t.csv", "--columns", twice, status=2).err
    table = pd.DataFrame({"t1": "a", "b1": "b", "t2": ["c", ""], "b2": "d", "label": [0, 1]})
    assert as_rows(training(table, "question1=t1+b1,question2=t2+b2")) == [
        ("a b", "c d", 0),
        ("a b", "d", 1),
    ]


@pytest.mark.parametrize("form", ["parquet", "jsonl", "frame", "records"])
def test_both_questions_in_one_nested_column(model, tmp_path, form):
    expected = sorted((a, b, n % 2) for n, (a, b, _) in enumerate(TRIPLES))
    given = [
        {"questions": {"id": [1, 2], "text": [a, b]}, "is_duplicate": bool(y)}
        for a, b, y in expected
    ]
    pd.DataFrame(given).to_parquet(tmp_path / "parquet.parquet")
    (tmp_path / "jsonl.jsonl").write_text("\n".join(map(json.dumps, given)))
    in_memory = {"records": given, "frame": pd.read_parquet(tmp_path / "parquet.parquet")}
    assert as_rows(training(in_memory.get(form, tmp_path / f"{form}.{form}"))) == expected
    if form in in_memory:
        assert np.array_equal(
            model.predict(in_memory[form]), model.predict(row[:2] for row in expected)
        )


def test_anchors_with_positives_are_links_and_negatives_are_not(tmp_path):
    rows = [["anchor", "positive", "negative"], *TRIPLES]
    expected = sorted([(a, p, 1) for a, p, _ in TRIPLES] + [(a, n, 0) for a, _, n in TRIPLES])
    assert as_rows(training(write_csv(tmp_path / "t.csv", rows))) == expected
    links = training(write_csv(tmp_path / "t.csv", [row[:2] for row in rows]))
    assert np.bincount(links.groups).tolist() == [2] * 10


def test_labels_in_words_train_and_predict_reads_no_label(with_model):
    words = {
        "Duplicate": 1,
        "Not duplicate": 0,
        "accept": 1,
        "REJECT": 0,
        "non_duplicate": 0,
        "1.0E+00": 1,
    }
    rows = [["text1", "text2", "label"], *(["a", "b", word] for word in words)]
    assert training(write_csv("w.csv", rows)).labels.tolist() == list(words.values())
    assert (
        len(with_model("predict", write_csv("w.csv", [*rows, ["a", "c", "unsure"]])).out.split())
        == 8
    )


def test_a_typed_group_name_may_differ_in_case_but_a_code_may_not(caplog):
    table = pd.DataFrame(
        {"question": list("abcdef"), "g": ["pay", "Pay.", "x1", "x1", "X1", "ｐａｙ"]}
    )
    assert training(table, "group=g").groups.tolist() == [0, 0, 1, 1, 2, 0]
    assert "'pay' and 'Pay.'" in caplog.text


def test_blanks_and_outliers_join_nothing(caplog):
    links = [(a, p, 1) for a, p, _ in TRIPLES] + [(TRIPLES[n][0], " ", 1) for n in (0, 1)]
    assert len(set(training(links).groups)) == 10
    assert "2 link(s) to an empty question" in caplog.text
    table = pd.DataFrame(
        {"question": list("abcdefga"), "cluster": [-1, 0, 1, 1, -1, None, None, 0]}
    )
    groups = training(table, "group=cluster").groups
    assert pd.factorize(groups)[0].tolist() == [0, 0, 1, 1, 2, 3, 4]


@pytest.mark.parametrize(("count", "size"), [(9, 14), (2, 5 * 3), (2, 8), (4, 2)])
def test_few_groups_get_fewer_folds(count, size):
    table = pd.DataFrame(
        [(f"{one} number {n}", one) for one in THINGS[:count] for n in range(size)]
    )
    options = {"preset": "quick", "vectors": "train", "models": []}
    model = train(table.set_axis(["question", "thing"], axis=1), columns="group=thing", **options)
    assert len(model.scores["text_stack"]["fold_log_losses"]) >= 2


def test_a_repeated_id_is_a_copy_or_an_error_whose_advice_works(with_model):
    rows = [["id", "question"], [1, "Why?"], [2, "How?"], [2, "How?"]]
    assert "holds 2 questions" in with_model("index", write_csv("r.csv", rows), "--output", "a").err
    command = ["index", write_csv("r.csv", [*rows, [1, "Who?"]]), "--output", "b"]
    refusal = with_model(*command, status=2).err
    assert "r.csv: the id '1'" in refusal
    assert "holds 4 questions" in with_model(*command, *advice(refusal)).err


def test_skip_self_goes_by_id_or_else_by_text(model, qqp, tmp_path):
    table = pd.DataFrame({"id": [1, 2, 3], "question": ["Why rust?", "Why rust?", "Why rust now?"]})
    index = Index.build(table, model=model, output=tmp_path / "index")
    for queries, expected in ((table[:1], {"2", "3"}), (["Why rust?"], {"3"})):
        assert {one.id for one in index.search(queries, skip_self=True)[0]} == expected
    table.to_csv(tmp_path / "q.csv", index=False)
    shown = qqp(
        "search", "--queries", tmp_path / "q.csv", "--index", tmp_path / "index", "--skip-self"
    )
    rows = [line.split(",") for line in shown.out.splitlines()[1:]]
    assert [row[-2] != row[-1] for row in rows] == [True] * 6


def test_every_column_comes_back_and_none_is_a_formula(with_model):
    cells = ["@id", "Why?", "a note", "-3,000.25", "+1 555 0100", "-2e5"]
    with_model(
        "dedupe",
        write_csv("in.csv", [["id", "question", "", "sum", "tel", "=n"], cells]),
        "--output",
        "out.csv",
    )
    header, row = read_csv("out.csv")
    assert header[:6] == ["id", "question", "unnamed_3", "sum", "tel", "'=n"]
    assert row[:6] == ["'@id", "Why?", "a note", "-3,000.25", "'+1 555 0100", "-2e5"]


def test_pythons_containers_keep_their_values(model):
    table = pd.DataFrame(
        {
            "id": [5, 6],
            "question": ["Why?", "Who?"],
            "month": pd.period_range("2021-03", periods=2, freq="M"),
            "wait": pd.to_timedelta([1, None], "h"),
            "vector": [np.ones(2), np.zeros(3)],
        },
        index=["x", "x"],
    )
    pd.testing.assert_frame_equal(dedupe(table, model=model)[list(table)], table)
    fields = Index.build(table, model=model).search(["why"])[0][0].fields
    assert fields == {"month": "2021-03", "wait": "0 days 01:00:00", "vector": "[1.0, 1.0]"}
    assert dedupe(pd.Series(["Why?", None, "Why?"], name="title"), model=model)[
        "group"
    ].tolist() == [0, 1, 0]
    assert dedupe({"T9": "Why?"}, model=model).iloc[0, :2].tolist() == ["T9", "Why?"]


@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_line_of_prose_is_no_header(tmp_path, place):
    lines = ["Hi, is it open?", "Sorry, where is it?"]
    lines.insert(place, "Question, my bike broke")
    (tmp_path / "q.txt").write_text("\n".join(lines))
    assert read_questions(InputFile(tmp_path / "q.txt"), Reading())["question"].to_pylist() == lines


def test_advice_about_a_files_form_works(with_model, tmp_path):
    for name in ("intents.yml", "lines.in"):
        (tmp_path / name).write_text("mend my bike\nsell a lamp, now\nbuy a tent\n")
    assert "YAML is not read" in with_model("dedupe", "intents.yml", status=2).err
    assert "ends in .txt" in with_model("dedupe", "lines.in", status=2).err
    assert "3 questions" in with_model("dedupe", (tmp_path / "lines.in").rename("lines.txt")).err

    refusal = with_model(
        "dedupe", write_csv("bare.csv", [["mend my bike", 1], ["buy a tent", 2]]), status=2
    ).err
    assert "2 questions" in with_model("dedupe", "bare.csv", *advice(refusal)).err
    (tmp_path / "keys.jsonl").write_text('{"body": "Why?"}')
    assert "--no-header" not in with_model("dedupe", "keys.jsonl", status=2).err
    assert "1 questions" in with_model("dedupe", "keys.jsonl", "--columns", "question=body").err
    with zipfile.ZipFile("two.zip", "w") as archive:
        archive.write("bare.csv"), archive.write("lines.txt")
    assert "--data" not in with_model("predict", "two.zip", status=2).err
    with pytest.raises(InputError, match=r"Did you mean gru\.units"):
        chosen_settings({"gru.unit": 3}, None)
    assert chosen_settings({"gru.units": 3}, None) == {"gru": {"units": 3}}


def test_a_first_capital_and_closing_punctuation_make_no_new_question(model):
    texts = ["Why me?", "why  me", "Learn C", "Learn C++", "learn C#?", "Learn C#"]
    assert dedupe(texts, model=model, threshold=1 - 1e-9)["group"].tolist() == [0, 0, 1, 2, 3, 3]


def test_the_order_of_the_rows_changes_no_group(model):
    texts = [f"{a} how do I mend my old red bike {b}" for a in ("Hi,", "So", "Now") for b in THINGS]
    forwards, backwards = (
        dedupe(texts[::step], model=model, retrieval="bm25", threshold=0.2)[::step].reset_index()
        for step in (1, -1)
    )
    assert 0 < forwards["keep"].sum() < len(texts)
    assert forwards[["keep", "match"]].equals(backwards[["keep", "match"]])
