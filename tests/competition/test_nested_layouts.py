"""Exports of helpdesks, chat logs and flash cards read like a clean list."""

import json

import pandas as pd
import pytest

from competition import InputError, dedupe
from competition.reading.layout import Reading, parse_columns
from competition.reading.questions import read_questions
from competition.reading.sources import Source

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
    return read_questions(Source(path), reading, keep_others=True)["question"].to_pylist()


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
