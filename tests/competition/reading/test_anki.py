import pytest

from competition.reading.input_files import InputFile
from competition.reading.layout import Reading, parse_columns
from competition.reading.questions import read_questions

TEXTS = ["Why rest? Now", "How, and when?"]


def questions(path, columns=None, header=True):
    reading = Reading(columns=parse_columns(columns), header=header)
    return read_questions(InputFile(path), reading, keep_others=True)["question"].to_pylist()


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ('#separator:Semicolon\n#columns:Front;Back\n{};A\n{};"B;\nC"\n', "question=Front"),
        ("#separator:|\n#columns:Front|Back\n{}|A\n{}|B\n", None),
        ("#separator:tab\n#columns:Back\tFront\nA\t{}\nB\t{}\n", "question=Front"),
        ("#separator:Pipe\n#deck column:1\nD|{}|A\nD|{}|B\n", None),
        ("#separator:Pipe\nanswer|question\nA|{}\nB|{}\n", "question=question"),
        ("#separator:Pipe\n{}|question\n{}|text\n", None),
        ("#separator:tab\n#html:true\n{}\tquestion\n{}\ttext\n", None),
        ("# my deck\n#SEPARATOR:Pipe\n#more\n{}|A\n{}|B\n", None),
    ],
)
def test_ankis_separator_and_columns_are_followed(tmp_path, text, columns):
    (tmp_path / "q.txt").write_text(text.format(*TEXTS))
    assert questions(tmp_path / "q.txt", columns) == TEXTS


@pytest.mark.parametrize(
    "rows",
    [
        ["#python: why so slow?", "# Why rest?", "Why eat?"],
        ["#tags: how do I add them?", "#1 cause of colds?", "#html: is it a language?", "Why eat?"],
        ["Which is smallest?", "C. elegans has 959 cells", "E. coli has one", "Answer: B"],
        ["Why rest?", "- Printer jams", "- Screen is dark"],
    ],
)
def test_any_other_text_file_has_one_question_a_line(tmp_path, rows):
    (tmp_path / "q.txt").write_text("\n".join(rows))
    assert questions(tmp_path / "q.txt") == rows
