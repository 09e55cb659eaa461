"""Text files that programs for learning write: Anki's flash cards, and quizzes in Aiken format."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise, takewhile
from typing import NamedTuple

from competition.errors import InputError

# Anki puts these above an export's rows. Any other line that starts with # may be a question.
_DIRECTIVE = re.compile(r"#(separator|html|tags|columns|notetype|deck|if matches|\w+ column):(.*)")
_SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "space": " ", "pipe": "|", "colon": ":"}
_AIKEN_OPTION, _AIKEN_ANSWER = re.compile(r"[A-Z][.)] "), re.compile(r"(?i:ANSWER): *[A-Z]$")


class Directives(NamedTuple):
    lines: int = 0
    separator: str | None = None
    columns: str | None = None  # the names, with the separator between them
    special_columns: tuple[str, ...] = ()  # positions from 1 of the deck, the tags and the like


def read_directives(lines: Iterable[str], source: object) -> Directives:
    found = [(one[1], one[2]) for one in takewhile(bool, map(_DIRECTIVE.match, lines)) if one]
    values = dict(found)
    separator = values.get("separator")
    if separator is not None:
        separator = _SEPARATORS.get(separator.strip().lower(), separator.strip() or separator)
        if len(separator) != 1 or separator == '"':
            raise InputError(
                f"{source}: cannot read #separator:{separator}. Use one of "
                f"{', '.join(_SEPARATORS)}."
            )
    special = tuple(value.strip() for name, value in found if name.endswith(" column"))
    return Directives(len(found), separator, values.get("columns"), special)


def with_blank_lines(lines: Iterator[str], count: int) -> Iterator[str]:
    """Blank the first lines, so that the others keep their numbers."""
    return ("\n" if number < count else line for number, line in enumerate(lines))


def refuse_aiken(top: list[str], source: object) -> None:
    filled = [line.strip() for line in top if line.strip()]
    if any(
        _AIKEN_OPTION.match(one) and _AIKEN_ANSWER.match(then) for one, then in pairwise(filled)
    ):
        raise InputError(
            f"{source}: this is a quiz in Aiken format, whose options would be read as questions. "
            "Save it as a table, with a row for each question and a `question` column."
        )
