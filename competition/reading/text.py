"""Lines of a text file."""

from collections.abc import Generator
from functools import partial
from pathlib import Path

from competition.errors import InputError
from competition.reading.block import MAX_LINE_CHARACTERS


def read_lines(path: Path, source: object, encoding: str) -> Generator[str]:
    """Yield lines that end in a plain line feed, without a byte-order mark."""
    try:
        with path.open(encoding=encoding) as file:
            for number, line in enumerate(iter(partial(file.readline, MAX_LINE_CHARACTERS), "")):
                if len(line) == MAX_LINE_CHARACTERS:
                    raise InputError(
                        f"{source}, line {number + 1}: longer than the limit of "
                        f"{MAX_LINE_CHARACTERS:,} characters."
                    )
                yield line if number else line.removeprefix("\ufeff")
    except UnicodeError as error:
        raise InputError(
            f"{source}: this is not {encoding} text. Name its encoding, such as --encoding cp1252 "
            "or --encoding utf-16."
        ) from error
    except LookupError as error:
        raise InputError(
            f"--encoding {encoding}: no such text encoding. Try utf-8, cp1252 or utf-16."
        ) from error
