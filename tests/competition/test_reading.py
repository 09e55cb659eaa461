"""Files as people really save them."""

import csv
import gzip
import io
import json
import zipfile

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from competition import InputError
from competition.reading import delimited, sources
from competition.reading.layout import parse_columns
from competition.reading.pairs import Reading, read_pairs
from competition.reading.questions import read_questions
from competition.reading.sources import Source, find_table

HEADER = ["id", "question1", "question2", "is_duplicate"]
ROWS = [
    ["007", 'Who said "no, thanks"?', "Two\nlines; or one?", "1"],
    ["a-1", "", "?", "0"],
    ["2", "n/a", "null", "1"],
    ["3", "42", "Où ça? 你好", "0"],
]


def text_of(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, inner in files.items():
            archive.writestr(name, inner)
    return content.getvalue()


def workbook(rows):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Notes on this export"])
    sheet = book.create_sheet()
    for row in [["Pairs"], [], *rows]:
        sheet.append([int(cell) if cell in ("42", "0", "1") else cell or None for cell in row])
    book.save(content)
    return content.getvalue()


def rows_of(source, reading=None, training=True):
    table = read_pairs(source, reading or Reading(), training=training)
    columns = [one.to_pylist() for one in (table.ids, table.question1, table.question2)]
    return [list(row) for row in zip(*columns, map(str, table.labels), strict=True)]


@pytest.fixture
def saved(tmp_path):
    def save(content, name="pairs.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return Source(tmp_path / name)

    return save


TABLE = [HEADER, *ROWS]
CLEAN = text_of(TABLE)
FRAME = pd.DataFrame(ROWS, columns=HEADER)
FORMS = {
    "clean.csv": CLEAN,
    "quoted.csv": text_of(TABLE, quoting=csv.QUOTE_ALL),
    "semicolons.csv": text_of(TABLE, delimiter=";"),
    "quoted.tsv": text_of(TABLE, delimiter="\t"),
    "bom.csv": "\ufeff" + text_of(TABLE, quoting=csv.QUOTE_ALL),
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "no-final-newline.csv": CLEAN.rstrip(),
    "blank-rows.csv": text_of([[], HEADER, ROWS[0], [], [""] * 4, [" "], *ROWS[1:], []]),
    "title.csv": "Pairs, exported today\nsep=,\n\n" + CLEAN,
    "reordered.csv": text_of([["notes", *row[::-1], ""] for row in TABLE]),
    "header-case.csv": text_of([[" ID", "Question 1 ", "QUESTION2", "Is Duplicate"], *ROWS]),
    "glue.csv": text_of([["idx", "sentence1", "sentence2", "label"], *ROWS]),
    "texts.csv": text_of([["id", "text1", "text2", "label"], *ROWS]),
    "labels.csv": text_of(
        [
            HEADER,
            *([*row[:3], y] for row, y in zip(ROWS, ["1.0", "No", " TRUE", "false"], strict=True)),
        ]
    ),
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "packed.csv.zip": zipped({"inner.csv": CLEAN, "__MACOSX/._inner.csv": "junk"}),
    "typed.parquet": FRAME.assign(is_duplicate=FRAME["is_duplicate"] == "1")
    .replace("", None)
    .to_parquet(),
    "lines.jsonl": "\n\n".join(json.dumps(dict(zip(HEADER, row, strict=True))) for row in ROWS)
    .replace('"42"', "42")
    .replace('"1"', "true")
    .replace('""', "null"),
    "book.xlsx": workbook(TABLE),
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_reads_like_the_clean_file(name, saved):
    assert rows_of(saved(FORMS[name], name)) == ROWS


cells = st.text('ab ,;\t"\n', max_size=6).map(lambda text: f"x{text}x") | st.just('"x"')


@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_whatever_a_csv_writer_writes_comes_back(tmp_path_factory, pairs, separator):
    rows = [[str(number), *pair, "1"] for number, pair in enumerate(pairs)]
    path = tmp_path_factory.mktemp("written") / "pairs.csv"
    path.write_bytes(text_of([HEADER, *rows], delimiter=separator).encode())
    assert rows_of(Source(path)) == rows


def test_mrpc_layout_keeps_its_bare_quotation_marks(saved):
    pairs = [['"Open', 'He said "hi" twice'], ['Closed"', '"Whole"']]
    lines = [
        "\ufeffQuality\t#1 ID\t#2 ID\t#1 String\t#2 String",
        *(f"1\t5\t6\t{a}\t{b}" for a, b in pairs),
    ]
    assert rows_of(saved("\r\n".join(lines), "msr.txt")) == [
        [str(n), *pair, "1"] for n, pair in enumerate(pairs)
    ]


def test_other_names_and_encodings_are_options(saved):
    source = saved(text_of([["n", "left", "right", "same"], *ROWS]).encode("utf-16"))
    with pytest.raises(InputError, match="--encoding"):
        rows_of(source)
    with pytest.raises(InputError, match=r"'n', 'left', 'right', 'same'.*--columns"):
        rows_of(source, Reading("utf-16"))
    columns = parse_columns("question1=left, question2=RIGHT,label=same,id=n")
    assert rows_of(source, Reading("utf-16", columns)) == ROWS


@pytest.mark.parametrize("block_rows", [2, 1000])
def test_a_test_file_loses_exact_repeats_and_torn_fragments(saved, caplog, monkeypatch, block_rows):
    caplog.set_level("INFO")
    monkeypatch.setattr(delimited, "BLOCK_ROWS", block_rows)
    source = saved(CLEAN + 'some words?"\n' + text_of(ROWS[::-1]))
    assert rows_of(source, training=False) == ROWS
    said = caplog.text
    assert "4 exact repeat" in said
    assert "1 torn fragment(s), the first on line 7" in said
    with pytest.raises(InputError, match="line 7: the id '2'"):
        rows_of(saved(CLEAN + "2,other,pair,1\n"), training=False)


def test_without_ids_repeats_stay_and_rows_are_numbered(saved):
    assert rows_of(saved("q1,q2\na,b\na,b\n"), training=False) == [
        [n, "a", "b", "-1"] for n in "01"
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "empty"),
        ("a.csv", text_of([HEADER]), "no rows"),
        ("a.csv", CLEAN + "9,a,b,2\n", "line 7: the label '2'"),
        ("a.csv", CLEAN + "9,a,b,\n", "line 7: the label ''"),
        ("a.csv", CLEAN + "9,a,b,c,1\n", "line 7: 5 fields"),
        ("a.csv", CLEAN + "9,a\n", "line 7: 2 fields"),
        ("a.csv", CLEAN + "torn\n", "line 7: one field"),
        ("a.csv", CLEAN + ",a,b,1\n", "line 7: the id is empty"),
        ("a.csv", CLEAN + '8,"open,b,1\n9,"a",b,1\n', "quotation mark"),
        ("a.csv", "question1,question2\na,b\n", "no is_duplicate column"),
        ("a.csv", "question1,sentence1,question2,label\na,b,c,1\n", "several columns.*'sentence1'"),
        ("a.csv", CLEAN + f"9,{'x' * 250_001},b,1\n", "limit of 250,000"),
        ("a.csv", "x" * 5_000_000, "limit"),
        ("a.jsonl", json.dumps({"q1": "x" * 250_001, "q2": "", "label": 1}), "limit of 250,000"),
        ("a.jsonl", '{"q1": "a", "q2": "b", "label": 1}\n{"q1": "a"}', "line 2: no question2"),
        ("a.jsonl", "[1, 2]", "line 1: not a JSON object"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-12], "cannot be unpacked"),
        ("a.zip", "not a zip", "cannot be unpacked"),
        ("a.parquet", CLEAN, "not a Parquet file"),
        ("a.xlsx", CLEAN, "not a readable xlsx"),
        ("a.xls", CLEAN, "Save it as CSV"),
    ],
    ids=lambda value: str(value)[-25:] if isinstance(value, str) else "bytes",
)
def test_a_bad_file_gets_a_message_that_names_it(saved, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        rows_of(saved(content, name))


@pytest.mark.parametrize("name", ["clean.csv", "packed.csv.gz", "packed.csv.zip"])
def test_the_unpacked_size_is_limited(saved, monkeypatch, name):
    monkeypatch.setattr(sources, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(InputError, match="larger than the limit"):
        rows_of(saved(FORMS[name], name))


@pytest.mark.parametrize("how", ["zip", "zip in a folder", "unpacked"])
def test_kaggles_download_as_it_comes(saved, tmp_path, how):
    files = {
        "train.csv.zip": zipped({"train.csv": CLEAN}),
        "test.csv": text_of(TABLE[:2]),
        "test.csv.zip": zipped({"test.csv": CLEAN}),
        "sample_submission.csv.zip": zipped({"sample_submission.csv": "test_id,is_duplicate\n"}),
    }
    for name, content in (files if how == "unpacked" else {"quora.zip": zipped(files)}).items():
        saved(content, name)
    data = tmp_path / "quora.zip" if how == "zip" else tmp_path
    assert rows_of(find_table(data, "train")) == ROWS
    assert rows_of(find_table(data, "test")) == ROWS[:1]


def test_two_candidate_files_are_never_guessed_between(saved, tmp_path):
    saved(CLEAN, "my_train.txt")
    assert find_table(tmp_path, "train").name == "my_train.txt"
    saved(CLEAN, "other-train.csv")
    with pytest.raises(InputError, match="Choose with --train"):
        find_table(tmp_path, "train")


@pytest.mark.parametrize(
    ("name", "content", "ids"),
    [
        ("a.txt", '\ufeff"Why", then?\r\n\r\nHow?', {}),
        ("a.csv", 'Question\n"""Why"", then?"\nHow?\n', {}),
        ("a.txt", 'id\tquestion\n01\t"Why", then?\nb\tHow?\n', {"id": ["01", "b"]}),
    ],
)
def test_lists_of_questions(saved, name, content, ids):
    table = read_questions(saved(content, name), Reading())
    assert table.to_pydict() == {"question": ['"Why", then?', "How?"], **ids}
