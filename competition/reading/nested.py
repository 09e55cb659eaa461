"""Reaching into nested records: dotted names, lists of texts, and chat messages."""

import hashlib
import json
from collections.abc import Mapping
from string import ascii_lowercase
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
LABEL_CHARACTERS = 2
NAME_A_FIELD = (
    "Name a list in --columns to join its items, or name a field within an object, as in "
    "question=fields.summary"
)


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
        self._with_attachments = 0

    def __call__(self, value: Any) -> str:
        """Join a list's items. Of chat messages, only the user's turns count.

        Raises `ValueError`, with a remedy, if it is unclear which text is meant.
        """
        attachments: list[Any] = []
        text = _text(value, attachments, in_message=False)
        if not attachments:
            return text
        self._with_attachments += 1
        return f"{text} {_attachment_name(attachments)}".strip()

    def report(self, source: object) -> None:
        if self._with_attachments:
            warn(
                f"{source}: {self._with_attachments:,} question(s) have parts with no text, such "
                "as images. Each ends in a name for those, which keeps different ones apart."
            )


def _text(value: Any, attachments: list[Any], in_message: bool) -> str:
    """Parts that hold no text are added to `attachments`."""
    if not isinstance(value, NESTED):
        return cell_text(value)
    if not isinstance(value, Mapping):
        items = value if in_message else _users_turns(value)
        return " ".join(filter(None, (_text(item, attachments, in_message) for item in items)))
    if in_message and value.get("text") is not None:
        return _text(value["text"], attachments, in_message)
    if not in_message and (_role(value) is not None or _words(value) is not None):
        if not _users_turns([value]):
            return ""
        # Some programs list a message's images beside its words.
        lists = [one for key, one in value.items() if key not in WORDS_KEYS and _is_list(one)]
        attachments += [one for one in lists if len(one)]
        return _text(_words(value), attachments, in_message=True)
    if in_message or "type" in value:
        attachments.append(value)
        return ""
    if "text" in value:
        return ""
    raise ValueError(
        f"an object with the keys {', '.join(map(str, value))} stands where text belongs. "
        f"{NAME_A_FIELD}"
    )


def _users_turns(items: Any) -> list[Any]:
    """Leave out the others' turns of a chat. Any other list stays whole."""
    roles = dict.fromkeys(role for role in map(_role, items) if role is not None)
    if USERS.isdisjoint(roles) and not ANSWERERS.issuperset(roles):
        raise ValueError(
            f"none of this chat's roles ({', '.join(role[:40] for role in roles)}) says who asks. "
            "Give the asker's turns the role 'user'"
        )
    _require_one_speaker([one for one in items if _role(one) is None and _words(one) is not None])
    return [item for item in items if _role(item) is None or _role(item) in USERS]


def _require_one_speaker(turns: list[Mapping[str, Any]]) -> None:
    """Texts with no role may differ in a label, such as A and B. Other fields may be speakers."""
    for key in dict.fromkeys(key for turn in turns for key in turn if key not in WORDS_KEYS):
        values = {str(turn.get(key)) for turn in turns}
        are_labels = len(values) == len(turns) and max(map(len, values)) <= LABEL_CHARACTERS
        if len(values) > 1 and not are_labels:
            raise ValueError(
                f"this list's texts have no role, and their {key!r} may say who speaks. In a chat, "
                "give each turn a `role`, with 'user' for the asker. Otherwise keep only the texts"
            )


def _role(item: Any) -> str | None:
    """Return who speaks, if this is a chat's message."""
    role = _first_value(item, SPEAKER_KEYS)
    return None if role is None else str(role).lower()


def _words(item: Any) -> Any:
    return _first_value(item, WORDS_KEYS)


def _first_value(item: Any, keys: tuple[str, ...]) -> Any:
    if not isinstance(item, Mapping):
        return None
    return next((item[key] for key in keys if item.get(key) is not None), None)


def _is_list(value: Any) -> bool:
    return isinstance(value, NESTED) and not isinstance(value, Mapping)


def _attachment_name(attachments: list[Any]) -> str:
    """It looks like an identifier, and texts that differ in one are never merged."""
    content = json.dumps(_comparable(attachments), sort_keys=True)
    letters = (
        ascii_lowercase[byte % 26] for byte in hashlib.sha256(content.encode()).digest()[:10]
    )
    return f"attachment_{''.join(letters)}"


def _comparable(value: Any) -> Any:
    """Parquet gives every part the keys of all, with nulls, and its lists are arrays."""
    if isinstance(value, Mapping):
        return {str(key): _comparable(one) for key, one in value.items() if one is not None}
    return [*map(_comparable, value)] if _is_list(value) else str(value)
