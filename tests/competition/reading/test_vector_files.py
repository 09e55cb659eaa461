import gzip
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest

from competition import InputError
from competition.reading import vector_files
from competition.reading.vector_files import FASTTEXT_MAGIC, read_vectors, vector_source
from competition.reading.vector_sources import find_vectors
from competition.runtime.compute import Compute
from competition.settings import build_settings
from competition.training.lexicon import learn_lexicon
from tests.support import corpus_of

EXPECTED = {"the": [0.5, -1.0], '"': [2.0, 0.25], "2017": [1.0, 3.0], "café": [-4.0, 8.0]}
GLOVE = "".join(f"{word} {x} {y}\n" for word, (x, y) in EXPECTED.items()).encode()
FORMS = {
    "glove.txt": GLOVE,
    "glove.txt.gz": gzip.compress(GLOVE),
    "spaces.txt": b". . . 1 2\n" + GLOVE + b"at name@domain.com 1 2\n\n",
    "cased.txt": GLOVE.replace(b"the", b"The") + b"THE 9 9\n",
    "windows.txt": b"\xef\xbb\xbf" + GLOVE.replace(b"\n", b"\r\n"),
    "header.vec": b"4 2\n" + GLOVE.replace(b"\n", b" \n"),
    "word2vec.bin": b"4 2\n"
    + b"".join(f"{w} ".encode() + np.float32(v).tobytes() + b"\n" for w, v in EXPECTED.items()),
}


def read(path, needed=()):
    words, matrix = read_vectors(vector_source(path), needed)
    return dict(zip(words.to_pylist(), matrix.tolist(), strict=True))


@pytest.mark.parametrize("name", FORMS)
def test_each_format_gives_the_same_vectors(tmp_path, name):
    (tmp_path / name).write_bytes(FORMS[name])
    assert read(tmp_path / name) == EXPECTED


def test_gloves_zip_gives_its_largest_vectors_unless_one_is_named(tmp_path):
    with zipfile.ZipFile(tmp_path / "glove.6B.zip", "w") as archive:
        archive.writestr("glove.6B.50d.txt", "small 1 2\n")
        archive.writestr("glove.6B.300d.txt", GLOVE)
    assert read(tmp_path / "glove.6B.zip") == EXPECTED
    assert read(tmp_path / "glove.6B.zip" / "glove.6B.50d.txt") == {"small": [1, 2]}


def test_only_needed_and_common_words_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(vector_files, "EXTRA_WORDS", 1)
    (tmp_path / "v.txt").write_bytes(GLOVE)
    assert list(read(tmp_path / "v.txt", ["café"])) == ["the", "café"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (FASTTEXT_MAGIC + b"\x0c\0\0\0", "native fastText"),
        (b"id,question\n1,why\n", "not word vectors"),
        (b"", "not word vectors"),
        (GLOVE + b"cut 1\n", "line 5"),
        (GLOVE + b"bad 1 x\n", "not all numbers"),
        (GLOVE + b"bad 1 nan\n", "not finite"),
        (FORMS["word2vec.bin"][:-6], "damaged"),
    ],
)
def test_other_files_get_a_message(tmp_path, content, message):
    (tmp_path / "v.bin").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "v.bin")


def test_vectors_that_cover_few_words_are_replaced(tmp_path, caplog):
    (tmp_path / "v.txt").write_bytes(GLOVE)
    corpus = corpus_of([("한국어를 배우는 방법", "the 방법")])
    source = vector_source(tmp_path / "v.txt")
    recipe = SimpleNamespace(settings=build_settings(), vectors=source, seed=0, word_encoder=None)
    lexicon, origin = learn_lexicon(corpus, recipe, Compute())
    assert "covers only 20%" in caplog.text
    assert origin == "trained on the questions"
    assert lexicon.vectors(corpus).any(axis=1).all()


def test_a_vectors_file_in_the_data_folder_is_used(tmp_path):
    (tmp_path / "glove.6B.50d.txt").write_bytes(GLOVE)
    assert find_vectors(None, tmp_path).name == "glove.6b.50d.txt"
