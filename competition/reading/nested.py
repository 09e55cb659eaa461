"""Reaching into nested records: dotted names, lists of texts, and chat messages."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from competition.reading.block import cell_text
from competition.runtime.log import warn

NESTED = (list, tuple, np.ndarray, Mapping)
SPEAKER_KEYS, WORDS_KEYS = ("role", "from"), ("content", "value", "parts", "text")
USERS = {"user", "human", "customer", "client", "visitor", "end-user", "end_user", "prompter"}
ANSWERERS = {
    *("assistant", "gpt", "model", "ai", "bot", "agent", "support"),
    *("system", "developer", "tool", "function"),
}


def flattened(record: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Name each value within an object by its path, as in `fields.summary`."""
    flat: dict[str, Any] = {}
    for key, value in record.items():
        is_object = isinstance(value, Mapping) and value
        flat |= flattened(value, f"{prefix}{key}.") if is_object else {f"{prefix}{key}": value}
    return flat


class NestedText:
    """Makes texts of one file's lists and chats, and remembers what it should tell the user."""

    def __init__(self) -> None:
        self._first_speakers: Counter[str] = Counter()  # of chats in which no role is known
        self._skipped_parts = 0

    def __call__(self, value: Any, in_message: bool = False) -> str:
        """Join a list's items. Of chat messages, only the user's turns count.

        Raises `ValueError` for an object that is no message, no part of one, and holds no `text`.
        """
        if not isinstance(value, NESTED):
            return cell_text(value)
        if not isinstance(value, Mapping):
            users = self._users([role for role in map(_role, value) if role is not None])
            items = [item for item in value if _role(item) is None or _role(item) in users]
            return " ".join(filter(None, (self(item, in_message) for item in items)))
        if (role := _role(value)) is not None:
            words = next((value[key] for key in WORDS_KEYS if value.get(key) is not None), None)
            return "" if role in ANSWERERS else self(words, in_message=True)
        if value.get("text") is not None:
            return self(value["text"], in_message)
        if in_message or "type" in value:  # such as an image
            self._skipped_parts += 1
            return ""
        if "text" in value:
            return ""
        raise ValueError(
            f"an object with the keys {', '.join(map(str, value))} stands where text belongs"
        )

    def _users(self, roles: list[str]) -> set[str]:
        """Return the roles that ask, in a chat with these turns."""
        if known := USERS.intersection(roles):
            return known
        others = [role for role in roles if role not in ANSWERERS]
        if others and len(others) == len(roles):
            self._first_speakers[others[0]] += 1
        return set(others[:1])

    def report(self, source: object) -> None:
        if self._first_speakers:
            warn(
                f"{source}: none of the roles in {self._first_speakers.total():,} chat(s) is "
                "known, so whoever speaks first, such as "
                f"{self._first_speakers.most_common()[0][0]!r}, is taken for the user. If that is "
                "wrong, give the user the role 'user'."
            )
        if self._skipped_parts:
            warn(
                f"{source}: {self._skipped_parts:,} part(s) of messages, such as images, hold no "
                "text. Questions that differ only in those count as the same."
            )


def _role(item: Any) -> str | None:
    """Return who speaks, if this is a chat's message."""
    keys = SPEAKER_KEYS if isinstance(item, Mapping) else ()
    return next((str(item[key]).lower() for key in keys if item.get(key) is not None), None)
