"""Exports of helpdesks, chat logs and flash cards read like a clean list."""

import json

import pandas as pd
import pytest

from competition import InputError, dedupe
from competition.reading.input_files import InputFile
from competition.reading.layout import Reading, parse_columns
from competition.reading.questions import read_questions

TEXTS = ["Why rest? Now", "How, and when?"]
CHATS = [
    [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Why rest?"},
        {"role": "assistant", "content": "To heal."},
        {"role": "user", "content": [{"type": "text", "text": "Now"}]},
    ],
    [{"from": "human", "value": TEXTS[1]}, {"from": "gpt", "value": "Soon."}],
]


def questions(path, columns=None, header=True):
    reading = Reading(columns=parse_columns(columns), header=header)
    return read_questions(InputFile(path), reading, keep_others=True)["question"].to_pylist()


@pytest.mark.parametrize(
    ("document", "columns"),
    [
        (TEXTS, None),
        ({"questions": TEXTS, "count": 2}, None),
        ({"id": [1, 2], "question": TEXTS}, None),
        ({"questions": [{"text": text} for text in TEXTS]}, None),
        ({"data": {"rows": [{"subject": text} for text in TEXTS]}, "users": [{"name": "A"}]},
         "question=subject"),
        ({"issues": [{"key": 1, "fields": {"summary": text}} for text in TEXTS]},
         "question=fields.summary"),
        ([{"q": "Why", "c": ["rest?", "Now"]}, {"q": TEXTS[1], "c": []}], "question=q+c"),
        ({"query": "status:open", "results": [{"question": text} for text in TEXTS]}, None),
        ({"query": "status:open", "results": [{"text": text} for text in TEXTS]}, None),
        ({"text": "2 found", "questions": TEXTS}, None),
        ([{"m": [{"role": role, "content": text}, {"role": "agent", "content": "Wait."}]}
          for role, text in zip(("customer", "patient"), TEXTS, strict=True)], "question=m"),
        ([{"m": [{"role": "user", "parts": [{"inline_data": {}}, {"text": text}]},
                 {"role": "model", "parts": ["Wait."]}]} for text in TEXTS], "question=m"),
        ([{"messages": chat} for chat in CHATS], "question=messages"),
    ],
)  # fmt: skip
def test_nested_json(tmp_path, document, columns):
    (tmp_path / "q.json").write_text(json.dumps(document))
    assert questions(tmp_path / "q.json", columns) == TEXTS


@pytest.mark.parametrize(
    ("document", "said"),
    [
        ({"open": [{"text": "a"}], "closed": [{"text": "b"}]}, "open and closed could each be"),
        ({"issues": [{"fields": {"summary": "a"}}]}, "'fields.summary'"),
        ({"query": "open", "results": [{"subject": "a"}]}, "columns found are 'subject'"),
        ({"question": "a", "related": [{"question": "b"}]}, "either could be the rows"),
        ([{"question": ["a", "b"]}], "Name a list in --columns"),
    ],
)
def test_unclear_json_gets_a_remedy(tmp_path, document, said):
    (tmp_path / "q.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=said):
        questions(tmp_path / "q.json")


def test_one_record_with_a_list_is_one_row(tmp_path):
    (tmp_path / "q.json").write_text(json.dumps({"question": "Why?", "replies": [{"text": "So"}]}))
    assert questions(tmp_path / "q.json") == ["Why?"]


def test_unknown_roles_are_named_and_a_null_object_is_an_empty_question(tmp_path, caplog):
    chat = [{"role": "pupil", "content": "Why?"}, {"role": "tutor", "content": "So."}]
    records = [{"fields": None}, {"fields": {"chat": chat}}]
    (tmp_path / "q.json").write_text(json.dumps(records))
    assert questions(tmp_path / "q.json", "question=fields.chat") == ["", "Why?"]
    assert "none of the roles in 1 chat(s) is known" in caplog.text


def test_keys_that_differ_in_each_record_share_a_column(tmp_path):
    records = [{"f": {"q": f"Why {n}?", "kind": "a", "votes": {f"u{n}": "up"}}} for n in range(300)]
    (tmp_path / "q.json").write_text(json.dumps(records))
    reading = Reading(columns={"question": "f.q"})
    table = read_questions(InputFile(tmp_path / "q.json"), reading, keep_others=True)
    assert table.column_names == ["question", "+f.kind", "+other_fields"]
    assert json.loads(table["+other_fields"][7].as_py()) == {"f.votes.u7": "up"}


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ('#separator:Semicolon\n#columns:Front;Back\n{};A\n{};"B;\nC"\n', "question=Front"),
        ("#separator:|\n#columns:Front|Back\n{}|A\n{}|B\n", None),
        ("#columns:Back\tFront\nA\t{}\nB\t{}\n", "question=Front"),
        ("#separator:Pipe\n#deck column:1\nD|{}|A\nD|{}|B\n", None),
        ("#separator:Pipe\nanswer|question\nA|{}\nB|{}\n", None),
    ],
)
def test_ankis_separator_and_columns_are_followed(tmp_path, text, columns):
    (tmp_path / "q.txt").write_text(text.format(*TEXTS))
    assert questions(tmp_path / "q.txt", columns) == TEXTS


def test_a_quiz_in_aiken_format_is_refused_but_a_lettered_list_is_not(tmp_path):
    (tmp_path / "q.txt").write_text("Which is red?\nA) Sky\nB) Jam\nANSWER: B\n")
    with pytest.raises(InputError, match="Aiken"):
        questions(tmp_path / "q.txt")
    (tmp_path / "q.txt").write_text("A. Why rest?\nB. Why eat?\nAnswer: how do I post one?\n")
    assert len(questions(tmp_path / "q.txt")) == 3


def test_chats_in_parquet_and_in_memory(tmp_path, model):
    table = pd.DataFrame({"chat": [[{"role": "user", "content": text}] for text in TEXTS]})
    table.to_parquet(tmp_path / "q.parquet")
    assert questions(tmp_path / "q.parquet", "question=chat") == TEXTS
    assert dedupe(table, model=model, columns="question=chat")["question"].tolist() == TEXTS


def test_a_header_with_a_comma(tmp_path):
    pd.DataFrame({"n": [1, 2], "Ask, briefly": TEXTS}).to_csv(tmp_path / "q.csv", index=False)
    assert questions(tmp_path / "q.csv", "question=Ask, briefly,id=n") == TEXTS


def test_only_ankis_leading_directives_are_skipped(tmp_path):
    rows = ["#python: why so slow?", "#html:what is it?"]
    (tmp_path / "q.txt").write_text("#separator:tab\n#deck column:2\n" + "\tA\n".join([*rows, ""]))
    assert questions(tmp_path / "q.txt", "question=1", header=False) == rows


def test_dedupe_returns_the_users_own_column_too(qqp, finished, model, tmp_path):
    table = pd.DataFrame({"text": [f" {text}" for text in TEXTS]})
    assert dedupe(table, model=model)["text"].tolist() == table["text"].tolist()
    table.to_csv(tmp_path / "q.csv", index=False)
    written = qqp("dedupe", tmp_path / "q.csv", "--model", finished / "out" / "model").out
    assert written.startswith("question,text,group,")
