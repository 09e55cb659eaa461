"""Files as people really save them."""

import bz2
import csv
import gzip
import io
import json
import lzma
import os
import threading
import unicodedata
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from competition import InputError
from competition.reading import delimited, input_files
from competition.reading.input_files import InputFile, find_table
from competition.reading.layout import Reading, parse_columns
from competition.reading.pairs import clean_questions, in_full_blocks, read_pairs, stream_pairs
from competition.reading.questions import read_questions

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
    table = read_pairs(source, reading or Reading(), "train" if training else "test")
    columns = [one.to_pylist() for one in (table.ids, table.question1, table.question2)]
    return [list(row) for row in zip(*columns, map(str, table.labels), strict=True)]


@pytest.fixture
def saved(tmp_path):
    def save(content, name="pairs.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return InputFile(tmp_path / name)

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
    "macros.xlsm": workbook([*TABLE[:3], HEADER, *ROWS[2:]]),
    "joined.csv": text_of(TABLE[:3]) + "\ufeff" + text_of([HEADER, *ROWS[2:]]),
    "array.json": FRAME.to_json(orient="records", indent=2),
    "columns.json": FRAME.to_json(),
    "indexed.parquet": FRAME.set_index("id").to_parquet(),
    "packed.csv.bz2": bz2.compress(CLEAN.encode()),
    "packed.csv.xz": lzma.compress(CLEAN.encode()),
    "packed.csv.zst": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_reads_like_the_clean_file(name, saved):
    assert rows_of(saved(FORMS[name], name)) == ROWS


@pytest.mark.parametrize("name", FORMS)
def test_each_form_reads_the_same_through_a_pipe(name, saved, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=saved, args=(FORMS[name], "pipe"), daemon=True).start()
    assert rows_of(InputFile(tmp_path / "pipe")) == ROWS


WRITERS = {
    "csv": pd.DataFrame.to_csv,
    "csv.gz": lambda frame, path: frame.to_csv(path, sep=";"),
    "tsv": lambda frame, path: frame.to_csv(path, sep="\t"),
    "parquet": pd.DataFrame.to_parquet,
    "xlsx": pd.DataFrame.to_excel,
    "json": lambda frame, path: frame.reset_index().to_json(path, orient="records"),
    "jsonl": lambda frame, path: frame.reset_index().to_json(path, orient="records", lines=True),
}
awkward = st.sampled_from(["text", "id", "question", "=1+1", "NaN", "007", "1.50", '"', ""])
texts = awkward | st.text('aé你 ,;|"?\n', max_size=8).map(str.strip)


@pytest.mark.parametrize("suffix", WRITERS)
@given(
    rows=st.lists(st.tuples(texts, texts, st.booleans()), min_size=1, max_size=5),
    first_id=st.sampled_from([0, 1000, 10**14]),
    id_type=st.sampled_from([int, str, float]),
    id_is_index=st.booleans(),
)
def test_whatever_pandas_writes_comes_back(
    tmp_path_factory, suffix, rows, first_id, id_type, id_is_index
):
    ids = range(first_id, first_id + len(rows))
    frame = pd.DataFrame(rows, columns=HEADER[1:]).assign(id=[*map(id_type, ids)])
    frame = frame.set_index("id") if id_is_index else frame
    path = tmp_path_factory.mktemp("written") / f"table.{suffix}"
    WRITERS[suffix](frame, path)
    expected = [[str(n), a, b, str(int(y))] for n, (a, b, y) in zip(ids, rows, strict=True)]
    assert rows_of(InputFile(path)) == expected
    if any(row[0] for row in rows):
        WRITERS[suffix](frame.rename(columns={"question1": "question", "question2": "note"}), path)
        table = read_questions(InputFile(path), Reading())
        assert [table[name].to_pylist() for name in ("id", "question")] == [
            [row[place] for row in expected] for place in (0, 1)
        ]


def test_a_range_index_gives_the_ids(saved):
    frame = FRAME.drop(columns="id").set_axis(pd.RangeIndex(50, 10, -10, name="pair_id"))
    assert [row[0] for row in rows_of(saved(frame.to_parquet(), "a.parquet"))] == [
        "50",
        "40",
        "30",
        "20",
    ]


def test_sheets_are_chosen_by_their_columns_then_their_titles(saved):
    def book(*titles):
        content = io.BytesIO()
        with pd.ExcelWriter(content) as writer:
            for number, title in enumerate(titles):
                FRAME[number : number + 1].to_excel(writer, sheet_name=title, index=False)
                writer.book[title].sheet_state = "hidden" if title == "old" else "visible"
        return saved(content.getvalue(), "book.xlsx")

    assert rows_of(book("Test set", "Training")) == ROWS[1:2]
    assert rows_of(book("Test set", "Training"), training=False) == ROWS[:1]
    assert rows_of(book("latest", "old")) == ROWS[:1]
    with pytest.raises(InputError, match="'latest', 'more' could each"):
        rows_of(book("latest", "more"), training=False)


def test_a_named_column_is_used_or_reported(saved, caplog):
    source = saved("ref,q1,q2\nT1,a,b\nT1,c,d\n")
    with pytest.raises(InputError, match="no reff column"):
        read_pairs(source, Reading(columns={"id": "reff"}))
    # A run's test file may lack what its training file has.
    read_pairs(source, Reading(columns={"id": "key", "label": "same", "question1": "left"}), "test")
    assert all(f"no {name} column" in caplog.text for name in ("key", "same", "left"))
    read_pairs(source, Reading(columns={"question": "q1"}))
    assert "names a question column" in caplog.text
    with pytest.raises(InputError, match="no ref column"):
        read_questions(saved("Question\nWhy?", "a.txt"), Reading(columns={"id": "ref"}))
    source = saved("id,q1,q2\nT1,a,b\nT1,c,d\n")
    with pytest.raises(InputError, match="--columns id=none"):
        read_pairs(source, Reading())
    assert read_pairs(source, Reading(columns={"id": "none"})).ids.to_pylist() == ["0", "1"]


@pytest.mark.parametrize("separator", [",", ";", "\t", "xlsx"])
def test_the_advice_for_a_file_with_no_header_works(saved, separator):
    rows = [[*row[1:], row[0]] for row in ROWS[::-1]]
    if separator == "xlsx":
        content = io.BytesIO()
        pd.DataFrame(rows).to_excel(content, header=False, index=False)
        source = saved(content.getvalue(), "a.xlsx")
    else:
        source = saved(text_of(rows, delimiter=separator))
    with pytest.raises(InputError, match="--no-header --columns") as refusal:
        rows_of(source)
    advice = parse_columns(str(refusal.value).split()[-1].rstrip(".") + ",id=4")
    assert rows_of(source, Reading(columns=advice, header=False)) == ROWS[::-1]


def test_a_torn_line_does_not_change_a_tsvs_quoting(saved):
    lines = ["q1\tq2", '"Open\ta', 'A 9" nail"\tb', "torn"]
    assert [row[1] for row in rows_of(saved("\n".join(lines)), training=False)] == [
        '"Open',
        'A 9" nail"',
    ]
    with pytest.raises(InputError, match="line 2: a quotation mark here would join"):
        rows_of(saved('q1\tq2\n"Open\ta\ntorn\nA 9"\tb\n'), training=False)


def test_repeats_in_parquet_count_before_they_are_decoded(tmp_path):
    column = pa.DictionaryArray.from_arrays([0] * 30_000, ["x" * 200_000])
    pq.write_table(
        pa.table({"q1": column, "q2": column}), tmp_path / "a.parquet", store_schema=False
    )
    with pytest.raises(InputError, match="larger than the limit"):
        next(stream_pairs(InputFile(tmp_path / "a.parquet"), Reading()))


def test_long_runs_of_marks_are_cut_once_and_short_ones_left():
    cleaned = clean_questions(pa.array(["a" + "\u0301\u0316" * 500, "e\u0301\u0316"]))
    assert max(map(len, cleaned[0].as_py().split("\u034f"))) == 30
    assert cleaned[1].as_py() == unicodedata.normalize("NFC", "e\u0301\u0316")
    assert clean_questions(cleaned) == cleaned


cells = st.text('ab ,;\t"\n', max_size=6).map(lambda text: f"x{text}x") | st.just('"x"')


@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_whatever_a_csv_writer_writes_comes_back(tmp_path_factory, pairs, separator):
    rows = [[str(number), *pair, "1"] for number, pair in enumerate(pairs)]
    path = tmp_path_factory.mktemp("written") / "pairs.csv"
    path.write_bytes(text_of([HEADER, *rows], delimiter=separator).encode())
    assert rows_of(InputFile(path)) == rows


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
        ("a.xml", "<pairs/>", "XML is not read"),
        ("a.csv.zst", FORMS["packed.csv.zst"][:-9], "cannot be unpacked"),
        ("a.csv.bz2", CLEAN, "cannot be unpacked"),
        ("a.csv", CLEAN + text_of([HEADER[::-1]]), "line 7: a second header"),
        (
            "a.jsonl",
            '{"q1": "", "q2": "", "label": 1}\n{"q1": "", "q2": "", "label": 1, "id": 4}',
            "line 1: no id",
        ),
    ],
    ids=lambda value: str(value)[-25:] if isinstance(value, str) else "bytes",
)
def test_a_bad_file_gets_a_message_that_names_it(saved, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        rows_of(saved(content, name))


@pytest.mark.parametrize("name", ["clean.csv", "packed.csv.gz", "packed.csv.zip"])
def test_the_unpacked_size_is_limited(saved, monkeypatch, name):
    monkeypatch.setattr(input_files, "MAX_UNPACKED_BYTES", 100)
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
        ("a.txt", 'QUESTIONS:\n"Why", then?\nHow?', {}),
        ("a.txt", 'answer\tquestion\ntext\t"Why", then?\nb\tHow?\n', {}),
        ("a.csv", ',question,kind\n0,"""Why"", then?",text\n1,How?,query\n', {}),
        ("a.csv", 'Questions,\n\ntopic,text\na,"""Why"", then?"\nb,How?\n', {}),
        ("a.txt", 'id\tquestion\n01\t"Why", then?\nb\tHow?\n', {"id": ["01", "b"]}),
    ],
)
def test_lists_of_questions(saved, name, content, ids):
    table = read_questions(saved(content, name), Reading())
    assert table.to_pydict() == {"question": ['"Why", then?', "How?"], **ids}


def test_a_cell_that_says_text_is_no_header_and_a_comma_makes_no_table(saved):
    for name, content in (
        ("a.csv", "body,kind\nWhy?,text\nHow?,list\n"),
        ("a.txt", "body\tkind\nWhy?\ta\n"),
    ):
        with pytest.raises(InputError, match="'body', 'kind'"):
            read_questions(saved(content, name), Reading())
    lines = ["Text, call or write?", "Why, then?"]
    assert (
        read_questions(saved("\n".join(lines), "a.txt"), Reading())["question"].to_pylist() == lines
    )


def test_parquet_is_scored_in_blocks_as_long_as_a_csv_gives(tmp_path):
    texts = [f"q{number}" for number in range(60_000)]
    pd.DataFrame({"question1": texts, "question2": "a"}).to_parquet(tmp_path / "a.parquet")
    blocks = list(in_full_blocks(stream_pairs(InputFile(tmp_path / "a.parquet"), Reading())))
    assert list(map(len, blocks)) == [25_000, 25_000, 10_000]
    assert [text for block in blocks for text in block.question1.to_pylist()] == texts
