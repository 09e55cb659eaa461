"""The directives above the flash cards that Anki exports."""

import re
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

from competition.errors import InputError
from competition.runtime.log import warn

_DIRECTIVE = re.compile(
    r"#(separator|html|tags|columns|notetype|deck|if matches|\w+ column):(.*)", re.IGNORECASE
)
_SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "space": " ", "pipe": "|", "colon": ":"}


class Directives(NamedTuple):
    lines: int = 0
    separator: str = ""  # empty if the file is not Anki's
    columns: str | None = None  # the names, with the separator between them
    special_columns: tuple[str, ...] = ()  # positions from 1 of the deck, the tags and the like


def read_directives(lines: Iterable[str], source: object) -> Directives:
    """As in Anki, the other leading lines that start with # are comments.

    In a file with no `#separator:`, such lines may be questions, and they stay.
    """
    leading = list(takewhile(lambda line: line.startswith("#"), lines))
    found = [(one[1].lower(), one[2]) for one in map(_DIRECTIVE.match, leading) if one]
    values = dict(found)
    if "separator" not in values:
        return Directives()
    if comments := len(leading) - len(found):
        warn(f"{source}: skipped {comments} comment line(s) among Anki's directives.")
    separator = values["separator"]
    separator = _SEPARATORS.get(separator.strip().lower(), separator.strip() or separator)
    if len(separator) != 1 or separator == '"':
        raise InputError(
            f"{source}: cannot read #separator:{separator}. Use one of {', '.join(_SEPARATORS)}."
        )
    special = tuple(value.strip() for name, value in found if name.endswith(" column"))
    return Directives(len(leading), separator, values.get("columns"), special)


def with_blank_lines(lines: Iterator[str], count: int) -> Iterator[str]:
    """Blank the first lines, so that the others keep their numbers."""
    return ("\n" if number < count else line for number, line in enumerate(lines))
