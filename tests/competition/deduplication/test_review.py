"""A review file loses nothing, however and whenever it was saved."""

from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from competition import InputError, dedupe
from competition.deduplication import one_list
from competition.deduplication.review import Review

PAIRS = [("Où?", "=Why?"), ("How?", "What?")]


def extend_review(path, encoding, pairs):
    def new_pairs(rows):
        known = set(rows["question1"])
        new = [pair for pair in pairs if pair[0] not in known]
        return pd.DataFrame(new, columns=["question1", "question2"])

    Review(path, encoding).top_up(new_pairs)


def test_runs_at_once_top_up_the_file_once(tmp_path):
    def top_up(run):
        extend_review(tmp_path / "r.csv", "utf-8", [(f"{run} {n}?", "Why?") for n in range(100)])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(top_up, range(4)))
    assert len(Review(tmp_path / "r.csv").read()) == 100


def test_notes_open_pairs_and_the_files_own_layout_stay(tmp_path):
    path = tmp_path / "review.csv"
    mine = "Für Anna\r\nwhy;is_duplicate;question2;question1\r\né;1;a;b\r\n;;What?;How?"
    path.write_bytes(mine.encode("cp1252"))
    with pytest.raises(InputError, match="CSV UTF-8"):
        extend_review(path, "utf-8", PAIRS)
    extend_review(path, "cp1252", PAIRS)
    assert path.read_bytes().decode("cp1252") == mine + "\r\n;;'=Why?;Où?\r\n"
    assert Review(path, "cp1252").read()["question2"].tolist() == ["a", "What?", "=Why?"]
    extend_review(path, "cp1252", [("如何?", "b")])
    assert path.read_bytes().decode("utf-8-sig").startswith(mine)


def test_the_file_has_one_byte_order_mark_so_that_excel_reads_it_as_utf_8(tmp_path):
    path = tmp_path / "review.csv"
    for count in (1, 2):
        extend_review(path, "utf-8", PAIRS[:count])
        assert path.read_text("utf-8").startswith("\ufeffquestion1,")
        assert Review(path).read()["question1"].tolist() == ["Où?", "How?"][:count]


def test_answers_saved_while_dedupe_runs_are_kept(model, tmp_path, monkeypatch):
    path, scored_links = tmp_path / "review.csv", one_list.scored_links
    saved = "question1,question2,is_duplicate\nWhy sleep?,Why rest?,1\n"

    def save_meanwhile(*arguments, **options):
        path.write_text(saved)
        return scored_links(*arguments, **options)

    monkeypatch.setattr(one_list, "scored_links", save_meanwhile)
    dedupe(["Why sleep?", "Why rest?", "Why eat?"], model=model, review=path)
    assert path.read_text("utf-8-sig").startswith(saved)
    assert path.read_text("utf-8-sig") != saved
