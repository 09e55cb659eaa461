"""Refuses a multiple-choice quiz that would be read as one question a line."""

import re
from collections.abc import Iterable
from itertools import groupby, islice

from competition.errors import InputError

LINES_CHECKED = 1000
# The ways to mark a line as an item of a list. Right answers may also carry a * or a +.
_MARK = re.compile(
    r"""
      (?P<box>([-*+]\s+)?\[[ xX]?\]\s)
    | (?P<letter>([-*+]\s*)?\(?[A-Za-z][.):\]]\s)
    | (?P<number_and_stop>\*?\d+\.\s)
    | (?P<number_and_bracket>\*?\(?\d+\)\s)
    | (?P<bullet>[-*+•]\s)
    | (?P<gift>[=~])
    """,
    re.VERBOSE,
)
_RIGHT_ANSWER = re.compile(r"(?i:answer): *[A-Z]$|([-*+]\s+)?\[[xX]\]|~")


def refuse_quiz(lines: Iterable[str], source: object) -> None:
    """A quiz has options: two or more items in a row that ask nothing, below another kind of line.

    A list under a heading has those too. So that line must ask, or an answer must be marked right.
    """
    numbered = enumerate(islice(lines, LINES_CHECKED), 1)
    filled = [(number, line.strip()) for number, line in numbered if line.strip()]
    start = 0
    for mark, group in groupby((line for _, line in filled), key=_mark):
        items = list(group)
        end = start + len(items)
        if mark and start and len(items) > 1 and not any(item.endswith("?") for item in items):
            number, above = filled[start - 1]
            with_next = [line for _, line in filled[start : end + 1]]
            if "?" in above or any(map(_RIGHT_ANSWER.match, with_next)):
                raise InputError(
                    f"{source}, line {number}: this looks like a quiz, whose options would be read "
                    "as questions. Save it as a CSV file, with a `question` column and a row for "
                    "each question."
                )
        start = end


def _mark(line: str) -> str | None:
    found = _MARK.match(line)
    return found.lastgroup if found else None
