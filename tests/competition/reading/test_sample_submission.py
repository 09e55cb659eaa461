import shutil
import zipfile

import pandas as pd
import pyarrow as pa
import pytest

from competition.reading.input_files import InputFile, find_table
from competition.reading.sample_submission import USUAL_HEADER, submission_header
from tests.support import SAMPLE, read_csv, run_options

IDS = pa.array(["a1", "b2", "c3"], pa.large_string())
OWN = ("pair_id", "target")


def header_beside(folder):
    return submission_header(InputFile(folder / "test.csv"), None, IDS, "utf-8")


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("sample_submission.csv", "pair_id,target\na1,0.5\nb2,0.5\nc3,0.5\n", OWN),
        ("sampleSubmission.csv", '\ufeff"pair_id","target"\r\nc3,1\r\na1,0\r\n', OWN),
        ("sample_submission.csv/sample_submission.csv", "pair_id,target\na1,0\n", OWN),
        ("sample_submission.csv", "pair_id,target\n0,0.5\n1,0.5\n", USUAL_HEADER),
        ("sample_submission.csv", "pair_id,same,different\na1,0.5,0.5\n", USUAL_HEADER),
        ("sample_submission.csv", "", USUAL_HEADER),
        ("submission.csv", "pair_id,target\na1,0.5\n", USUAL_HEADER),
    ],
)
def test_only_a_sample_of_these_ids_in_two_columns_is_followed(tmp_path, name, text, expected):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(text, "utf-8", newline="")
    assert header_beside(tmp_path) == expected


def test_a_sample_is_found_zipped_inside_a_competitions_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "inner.zip", "w") as inner:
        inner.writestr("sample_submission.csv", "pair_id,target\na1,0.5\n")
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as outer:
        outer.write(tmp_path / "inner.zip", "sample_submission.csv.zip")
        outer.writestr("test.csv", "")
    test = find_table(tmp_path / "all.zip", "test")
    assert submission_header(test, tmp_path, IDS, "utf-8") == OWN


@pytest.mark.slow
def test_a_run_its_repeat_and_its_blend_follow_the_sample(qqp, rerun):
    data = shutil.copytree(SAMPLE, rerun / "data")
    ids = pd.read_csv(data / "test.csv")["test_id"]
    pd.DataFrame({"pair_id": ids, "target": 0.5}).to_csv(
        data / "sample_submission.csv", index=False
    )
    out = rerun / "out"
    qqp(*run_options(rerun, data=data, name="first"))
    (data / "sample_submission.csv").unlink()
    qqp("repeat", "first", "--name", "again", "--out", out)
    qqp("blend", "first", "again", "--out", out, "--output", rerun / "blend.csv")
    for path in (out / "history/first/submission.csv", out / "submission.csv", rerun / "blend.csv"):
        assert read_csv(path)[0] == [*OWN]
