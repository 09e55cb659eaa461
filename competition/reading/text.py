"""The text of a file, with plain line feeds and no byte-order mark."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO

from competition.errors import InputError
from competition.reading.block import MAX_CELL_CHARACTERS
from competition.reading.input_files import InputFile

MAX_LINE_CHARACTERS = 16 * MAX_CELL_CHARACTERS


def read_text(source: InputFile, encoding: str) -> str:
    with _opened(source, encoding) as file:
        return file.read().removeprefix("\ufeff")


def read_lines(source: InputFile, encoding: str) -> Generator[str]:
    with _opened(source, encoding) as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_LINE_CHARACTERS), "")):
            if len(line) == MAX_LINE_CHARACTERS:
                raise InputError(
                    f"{source}, line {number + 1}: longer than the limit of "
                    f"{MAX_LINE_CHARACTERS:,} characters."
                )
            yield line if number else line.removeprefix("\ufeff")


@contextmanager
def _opened(source: InputFile, encoding: str) -> Iterator[IO[str]]:
    try:
        with source.path.open(encoding=encoding) as file:
            yield file
    except UnicodeError as error:
        raise InputError(
            f"{source}: this is not {encoding} text. Name its encoding, such as --encoding cp1252 "
            "or --encoding utf-16."
        ) from error
    except LookupError as error:
        raise InputError(
            f"--encoding {encoding}: no such text encoding. Try utf-8, cp1252 or utf-16."
        ) from error
