"""Removes what is wrapped around a question: markup, quoted mail, labels and courtesies.

Each step removes only what is wrapping beyond doubt. Leaving some costs a missed merge, while
removing content would make two different questions into copies.
"""

import re

import pyarrow as pa
from ftfy import fixes

from competition.features.courtesies import says_nothing, without_courtesies
from competition.features.markup import without_markup

_PLAIN_MARKS = str.maketrans(
    dict.fromkeys("‐‑‒–—−", "-")
    | dict.fromkeys("«»", '"')
    | dict.fromkeys("\u00ad\u200b")  # a soft hyphen and a space of no width
    | {"…": "..."}
)

# Mail parsers also drop a question typed below the quote, so only the quote itself goes here.
_QUOTED_LINES = re.compile(r"^On [^\n]{5,200}(\n[^\n]{0,100})?wrote:\s*(\n ?>.*|\n)+", re.M)
_EARLIER_MESSAGE = re.compile(
    r"^(-{2,} ?Original Message ?-{2,}|From: .{1,200}\n(Sent|Date): .{1,200}\n(To|Subject): )",
    re.M | re.I,
)

_TICKET = (
    r"(?i:(support )?(ticket|tkt|case|request|req|incident|inc|issue|sr|sup)"
    r"[ -]?(no\.?|number|id)?([ :-]{0,2}#\d|[ :-]{0,2}([a-z]{1,4}-)?\d{3})[\d-]{0,15})"
)
_REFERENCE = r"(?i:ref(erence)?[ .:#-]{0,3}|#)\d{1,12}"
_HAS_A_NUMBER = r"ticket|case|request|status|reopen"
_MONTH = r"(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_DATE = (
    r"((Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},? )?"
    rf"(\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|\d\d? {_MONTH},? \d{{4}}|{_MONTH} \d\d?,? \d{{4}})"
)
_TIME = r"\d\d?:\d\d(:\d\d(\.\d{1,9})?)?( ?[AaPp][Mm])?( ?(Z|UTC|GMT|[-+]\d\d:?\d\d))?"
_MOMENT = rf"{_DATE}(T|,? (at )?){_TIME}"
_LOGGED = r"(?i:sent|received|posted|submitted|created)(:| on| at)? "


def _label(bracketed: str, bare: str) -> re.Pattern[str]:
    """Match a label at either end of a text. Without brackets, it must open the text."""
    enclosed = rf"[\[(]({bracketed})[\])]"
    return re.compile(
        rf"^{enclosed}[ :|-]*\s*|^({bare})( ?[:|]\s| - |\n| (?=[A-Z]))\s*|(?<=[\s.?!]){enclosed}$"
    )


# Each label, and the words that show a question to be about its label.
_LABELS = [
    (re.compile(r"^'(?=[-=+@][^']{3})"), None),  # as in a review file, to stop a formula
    (re.compile(r"^(?i:re|fwd?): "), None),
    (re.compile(r"^[-*•·] (?=[A-Z][a-z ])"), None),
    (re.compile(r"^(\d\d?[.)]|\(\d\d?\)|[a-z]\)|\([a-z]\))\s(?=[\"']?[A-Za-z])"), None),
    (re.compile(r"^(Q|Question) ?\d{0,5}(\.|\)|:| -)\s(?=[\"']?[A-Za-z])"), None),
    (re.compile(r"^\d{3,5}[.)]\s(?=[A-Z])"), re.compile(r"\b(it|that|this|error|code)\b", re.I)),
    (_label(_TICKET, _TICKET), re.compile(rf"\b({_HAS_A_NUMBER})\b", re.I)),
    (
        re.compile(rf"^(\[{_REFERENCE}\]|{_REFERENCE}:)\s*"),
        re.compile(
            rf"\b({_HAS_A_NUMBER}|order|invoice|payment|parcel|booking|colou?r|it|this)\b", re.I
        ),
    ),
    (
        _label(rf"({_LOGGED})?{_MOMENT}|{_LOGGED}({_DATE}|{_TIME})", _MOMENT),
        re.compile(r"\b(then|that (time|day|date)|this (time|date|slot)|timestamp)\b", re.I),
    ),
    (
        re.compile(rf"^\[({_DATE}|{_TIME})\][ :|-]*"),
        re.compile(r"\b(then|(that|this) (time|day|date|slot|train|bus|flight))\b", re.I),
    ),
]
MOST_LABELS = 4


def clean(texts: pa.Array) -> pa.Array:
    distinct = texts.dictionary_encode()
    cleaned = pa.array(map(_clean, distinct.dictionary.to_pylist()), pa.large_string())
    return cleaned.take(distinct.indices)


def _clean(text: str) -> str:
    whole = _plain_typography(text)
    question = _plain_typography(without_markup(whole))
    for step in (_without_quoted_mail, _without_labels, without_courtesies):
        shorter = step(question).strip()
        if shorter != question and not says_nothing(shorter):
            question = shorter
    return whole if says_nothing(question) else question


def _plain_typography(text: str) -> str:
    """Unlike Unicode's NFKC, this keeps x² apart from x2."""
    if not text.isascii():
        text = fixes.fix_character_width(fixes.fix_latin_ligatures(fixes.uncurl_quotes(text)))
        text = fixes.remove_control_chars(text).translate(_PLAIN_MARKS)
    return "\n".join(" ".join(line.split()) for line in text.splitlines() if line.strip())


def _without_quoted_mail(text: str) -> str:
    text = _QUOTED_LINES.sub("\n", text)
    earlier = _EARLIER_MESSAGE.search(text)
    return text[: earlier.start()] if earlier else text


def _without_labels(text: str) -> str:
    for _ in range(MOST_LABELS):
        before = text
        for label, asked_about in _LABELS:
            rest = label.sub("", text).strip()
            if rest != text and not (asked_about and asked_about.search(rest)):
                text = rest
        if text == before:
            break
    return text
