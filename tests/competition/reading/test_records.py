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
          for role, text in zip(("customer", "Visitor"), TEXTS, strict=True)], "question=m"),
        ([{"m": [{"role": "user", "parts": [{"text": text}]},
                 {"role": "model", "parts": ["Wait."]}]} for text in TEXTS], "question=m"),
        ([{"contents": [{"parts": [{"text": text}]}]} for text in TEXTS], "question=contents"),
        ([{"c": [{"label": "A", "text": "Why rest?"}, {"label": "B", "text": "Now"}]},
          {"c": [{"label": "A", "text": TEXTS[1]}]}], "question=c"),
        ([{"text": text, "tokens": [{"text": "x"}]} for text in TEXTS], None),
        ([{"query": text, "results": [{"id": 1}]} for text in TEXTS], "question=query"),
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
        ({"columns": ["question"], "index": [0, 1], "data": [["a"], ["b"]]}, "orient='records'"),
        ([{"query": "help", "hits": {"hits": [{"title": "a"}]}}], "the records in hits.hits"),
        ([{"text": "Page 1", "items": [{"question": "a"}]}], "the records in items"),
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


def test_a_null_object_is_an_empty_question(tmp_path):
    (tmp_path / "q.json").write_text(json.dumps([{"fields": None}, {"fields": {"q": "Why?"}}]))
    assert questions(tmp_path / "q.json", "question=fields.q") == ["", "Why?"]


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("q.json", '[\n{"question": "a"},\n{"question": "b",}\n]', "line 3: not valid JSON .Exp"),
        ("q.json", '{\n"question": "a"\n}\n{}', "line 4: not valid JSON .Extra data"),
        ("q.json", '{"question": "a"}\n{"question" "b"}', "line 2: .*delimiter at column 13"),
        ("q.jsonl", '{"question": "a}', "line 1: .*Unterminated string"),
    ],
)
def test_broken_json_gets_the_parsers_line_and_cause(tmp_path, name, text, said):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=said):
        questions(tmp_path / name)


def test_keys_that_differ_in_each_record_share_a_column(tmp_path):
    records = [{"f": {"q": f"Why {n}?", "kind": "a", "votes": {f"u{n}": "up"}}} for n in range(300)]
    (tmp_path / "q.json").write_text(json.dumps(records))
    reading = Reading(columns={"question": "f.q"})
    table = read_questions(InputFile(tmp_path / "q.json"), reading, keep_others=True)
    assert table.column_names == ["question", "+f.kind", "+other_fields"]
    assert json.loads(table["+other_fields"][7].as_py()) == {"f.votes.u7": "up"}


def test_a_header_with_a_comma(tmp_path):
    pd.DataFrame({"n": [1, 2], "Ask, briefly": TEXTS}).to_csv(tmp_path / "q.csv", index=False)
    assert questions(tmp_path / "q.csv", "question=Ask, briefly,id=n") == TEXTS


def test_dedupe_returns_the_users_own_column_too(qqp, finished, model, tmp_path):
    table = pd.DataFrame({"text": [f" {text}" for text in TEXTS]})
    assert dedupe(table, model=model)["text"].tolist() == table["text"].tolist()
    table.to_csv(tmp_path / "q.csv", index=False)
    written = qqp("dedupe", tmp_path / "q.csv", "--model", finished / "out" / "model").out
    assert written.startswith("question,text,group,")
