"""Word vectors in GloVe's or word2vec's formats, plain, gzipped or zipped."""

import re
import shutil
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa

from competition.errors import InputError
from competition.features.word_vectors import EXTRA_WORDS, WordVectors
from competition.reading.input_files import InputFile
from competition.runtime.log import inform
from competition.runtime.scratch import scratch_folder

FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")
MAX_LINE_BYTES = 2**20
Row = TypeVar("Row")
_HEADER = re.compile(rb"\s*\d+\s+(\d+)\s*")
_NUMBER = re.compile(rb"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def vector_source(path: Path) -> InputFile:
    """Resolve `glove.6B.zip/glove.6B.50d.txt`, or choose among a zip's files."""
    archive = next((one for one in (path, *path.parents) if one.is_file()), None)
    if archive is None or archive.suffix.lower() != ".zip":
        if archive != path:
            raise InputError(
                f"{path}: no such file. --vectors takes a file, a gensim-data name or 'train'."
            )
        return InputFile(path)
    inside = InputFile(archive).contents()
    if path != archive:
        inside = [one for one in inside if one.members == (path.relative_to(archive).as_posix(),)]
    inside = [one for one in inside if one.suffix in (".txt", ".vec", ".bin")]
    if not inside:
        raise InputError(f"{path}: no such vectors file in the zip.")
    chosen = max(inside, key=lambda one: [int(size) for size in re.findall(r"(\d+)d\b", one.name)])
    if len(inside) > 1:
        inform(
            f"Using {chosen}. To choose another, add its name to the zip's path in the same way."
        )
    return chosen


def read_vectors(source: InputFile, needed: Iterable[str]) -> WordVectors:
    """Read the `needed` words and the first `EXTRA_WORDS` others, all in lower case."""
    with source.open() as stream:
        first = stream.readline(MAX_LINE_BYTES).removeprefix(b"\xef\xbb\xbf")
        if first.startswith(FASTTEXT_MAGIC):
            raise InputError(
                f"{source}: this is a native fastText model, not word2vec binary. Pass its .vec "
                "text file instead."
            )
        lines = chain([first], iter(lambda: stream.readline(MAX_LINE_BYTES), b""))
        numbered = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
        start = next(numbered, (1, b""))
        header = _HEADER.fullmatch(start[1])
        if header:
            start = next(numbered, (2, b""))
        dimensions = _trailing_numbers(start[1])
        if header and dimensions < int(header[1]):
            return _read_binary(source, set(needed))
        if not dimensions:
            raise InputError(
                f"{source}: not word vectors in GloVe text, word2vec text or word2vec binary "
                "format."
            )
        dimensions = int(header[1]) if header else dimensions
        kept = _choose(_text_rows(chain([start], numbered), dimensions, source), set(needed))
    try:
        matrix = np.loadtxt(list(kept.values()), np.float32, comments=None, ndmin=2)
    except ValueError as error:
        raise InputError(f"{source}: a vector is not all numbers ({error})") from error
    return _checked(kept, matrix, source)


def _trailing_numbers(line: bytes) -> int:
    fields = line.split()[:0:-1]
    return next((i for i, field in enumerate(fields) if not _NUMBER.fullmatch(field)), len(fields))


def _text_rows(
    lines: Iterable[tuple[int, bytes]], dimensions: int, source: InputFile
) -> Iterator[tuple[str, bytes]]:
    for number, line in lines:
        word, _, values = line.rstrip().replace(b"\t", b" ").partition(b" ")
        count = values.count(b" ") + 1
        if count < dimensions:
            raise InputError(
                f"{source}, line {number}: {count} numbers where {dimensions} belong. Download "
                "the file again."
            )
        if count == dimensions:  # more means a token with spaces, which no word of ours can be
            yield word.decode(errors="replace"), values


def _choose(rows: Iterable[tuple[str, Row]], needed: set[str]) -> dict[str, Row]:
    """Files list their commonest words first, so the first spelling of a word wins."""
    kept: dict[str, Row] = {}
    others = 0
    for spelling, row in rows:
        word = spelling.lower()
        if word not in kept and (word in needed or others < EXTRA_WORDS):
            kept[word] = row
            others += word not in needed
    return kept


def _read_binary(source: InputFile, needed: set[str]) -> WordVectors:
    from gensim.models import KeyedVectors

    with scratch_folder() as folder:
        path = folder / "vectors.bin"
        with source.open() as stream, path.open("wb") as copy:
            shutil.copyfileobj(stream, copy)
        try:
            vectors = KeyedVectors.load_word2vec_format(path, binary=True, unicode_errors="replace")
        except (ValueError, EOFError, MemoryError) as error:
            raise InputError(
                f"{source}: a damaged word2vec file ({error}). Download it again."
            ) from error
    kept = _choose(vectors.key_to_index.items(), needed)
    return _checked(kept, vectors.vectors[list(kept.values())], source)


def _checked(words: Iterable[str], matrix: np.ndarray, source: InputFile) -> WordVectors:
    if not np.isfinite(matrix).all():
        raise InputError(f"{source}: some vectors are not finite numbers.")
    return WordVectors(pa.array(list(words), pa.large_string()), matrix)
