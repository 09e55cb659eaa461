"""Removes what is known to be empty: typography, markup's tags, list numbers and courtesies.

Nothing here guesses. A name, a date, a signature or a quoted mail is sometimes the question, and
removing it would make two different questions into copies.
"""

import re

import pyarrow as pa
from ftfy import fixes

from competition.cleaning.courtesies import without_courtesies
from competition.cleaning.markup import without_markup

_PLAIN_MARKS = str.maketrans(
    dict.fromkeys("‐‑‒–—−", "-")
    | dict.fromkeys("«»", '"')
    | dict.fromkeys("\u00ad\u200b")  # a soft hyphen and a space of no width
    | {"…": "..."}
)

_LIST_NUMBER = re.compile(
    r"""
    (\#{1,6}\ )?  # Markdown's mark of a heading
    (
      [-*•·]\ (?=[A-Z][a-z ])
    | ( \d\d?[.)] | \(\d\d?\) | \(?[a-z]\) | (Q|Question)\ ?\d{0,5}([.):]|\ -) )\s(?=["']?[A-Za-z])
    # Three digits may also be an error's code, which the question then refers to.
    | \d{3}[.)]\s(?=[A-Z])(?!(?si:.*\b(it|that|this|error|code)\b))
    )
    """,
    re.VERBOSE,
)
_LETTER = re.compile(r"[^\W\d_]")


def clean(texts: pa.Array) -> pa.Array:
    distinct = texts.dictionary_encode()
    cleaned = pa.array(map(_clean, distinct.dictionary.to_pylist()), pa.large_string())
    return cleaned.take(distinct.indices)


def _clean(text: str) -> str:
    """A step that would leave no word is skipped, as "Thanks!" may be all that someone wrote."""
    text = _plain_typography(text)
    for step in (_without_tags, _without_list_number, without_courtesies):
        shorter = step(text).strip()
        if _LETTER.search(shorter):
            text = shorter
    return text


def _plain_typography(text: str) -> str:
    """Unlike Unicode's NFKC, this keeps x² apart from x2."""
    if not text.isascii():
        text = fixes.fix_character_width(fixes.fix_latin_ligatures(fixes.uncurl_quotes(text)))
        text = fixes.remove_control_chars(text).translate(_PLAIN_MARKS)
    return "\n".join(" ".join(line.split()) for line in text.splitlines() if line.strip())


def _without_tags(text: str) -> str:
    return _plain_typography(without_markup(text))


def _without_list_number(text: str) -> str:
    number = _LIST_NUMBER.match(text)
    return text[number.end() :] if number else text
