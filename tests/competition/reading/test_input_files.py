import pytest

from competition import InputError
from competition.reading.input_files import find_table


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.mark.parametrize(
    "names",
    [
        ("quora/train.csv.zip", "quora/test.csv", "quora/test.csv.zip", "__MACOSX/train.csv"),
        ("a/b/train.csv", "a/b/test.csv", "glove/glove.txt"),
        ("quora/train.csv/train.csv", "quora/test.csv"),
        ("train.csv", "test.csv", "old/train.csv", "old/test.csv"),
    ],
)
def test_an_unpacked_download_is_found_in_its_subfolder(tmp_path, names):
    make(tmp_path, *names)
    found = [find_table(tmp_path, role).path for role in ("train", "test")]
    assert found == [tmp_path / name for name in names[:2]]


def test_subfolders_are_never_guessed_between_or_mixed(tmp_path):
    make(tmp_path, "a/train.csv", "b/train.csv", "b/test.csv")
    with pytest.raises(InputError, match="could each hold the data"):
        find_table(tmp_path, "train")
    make(tmp_path, "train.csv")
    with pytest.raises(InputError, match=r"found no test\.csv"):
        find_table(tmp_path, "test")
