"""Marks the words in which two questions differ."""

import re
from difflib import SequenceMatcher

SHOWN_CHARACTERS = 1000
Marked = list[tuple[str, bool]]  # runs of a text, and whether the other text lacks each


def marked(one: str, other: str) -> tuple[Marked, Marked]:
    texts = (
        text if len(text) <= SHOWN_CHARACTERS else text[:SHOWN_CHARACTERS] + "…"
        for text in (one, other)
    )
    first, second = (re.findall(r"(?:\w+|[^\w\s])\s*", text) for text in texts)
    keys = ([word.strip().casefold() for word in words] for words in (first, second))
    runs = SequenceMatcher(None, next(keys), next(keys), autojunk=False).get_opcodes()
    return (
        [("".join(first[a:b]), kind != "equal") for kind, a, b, _, _ in runs if a < b],
        [("".join(second[a:b]), kind != "equal") for kind, _, _, a, b in runs if a < b],
    )
