import json

import pandas as pd
import pytest

from competition import InputError, dedupe
from competition.reading.input_files import InputFile
from competition.reading.layout import Reading, parse_columns
from competition.reading.questions import read_questions

TEXTS = ["Why rest? Now", "How, and when?"]


def questions(path, columns=None, header=True):
    reading = Reading(columns=parse_columns(columns), header=header)
    return read_questions(InputFile(path), reading, keep_others=True)["question"].to_pylist()


def chats(tmp_path, *turns):
    (tmp_path / "q.json").write_text(json.dumps([{"m": one} for one in turns]))
    return questions(tmp_path / "q.json", "question=m")


@pytest.mark.parametrize(
    ("turns", "said"),
    [
        (
            [{"role": "tutor", "content": "Hi"}, {"role": "pupil", "content": "Why?"}],
            "tutor, pupil",
        ),
        ([{"role": "agent", "content": "Hi"}, {"role": "patient", "content": "Why?"}], "patient"),
        ([{"sender": "bot", "text": "Hi"}, {"sender": "me", "text": "Why?"}], "'sender'"),
        ([{"is_bot": True, "text": "Hi"}, {"is_bot": False, "text": "Why?"}], "'is_bot'"),
        ([{"type": "ai", "content": "Hi"}, {"type": "human", "content": "Why?"}], "'type'"),
    ],
)
def test_who_speaks_is_never_guessed(tmp_path, turns, said):
    with pytest.raises(InputError, match=said):
        chats(tmp_path, turns)


@pytest.mark.parametrize(
    "turn",
    [
        lambda image: {"content": [{"type": "text", "text": "Who is this?"}, {"url": image}]},
        lambda image: {"content": "Who is this?", "images": [image]},
    ],
)
def test_questions_about_different_images_stay_apart(tmp_path, tiny_starter, turn):
    texts = chats(tmp_path, *([{"role": "user"} | turn(image)] for image in "aba"))
    assert all(text.startswith("Who is this?") for text in texts)
    assert dedupe(texts, threshold=0.01)["group"].tolist() == [0, 1, 0]


def test_chats_in_parquet_and_in_memory(tmp_path, model):
    table = pd.DataFrame({"chat": [[{"role": "user", "content": text}] for text in TEXTS]})
    table.to_parquet(tmp_path / "q.parquet")
    assert questions(tmp_path / "q.parquet", "question=chat") == TEXTS
    assert dedupe(table, model=model, columns="question=chat")["question"].tolist() == TEXTS
