"""Reaching into nested records: dotted names, lists of texts, and chat messages."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from competition.reading.block import cell_text

NESTED = (list, tuple, np.ndarray, Mapping)
_TURNS = {"role": "content", "from": "value"}  # the keys of who speaks, and of what they say
_USERS = ("user", "human")


def flattened(record: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Name each value within an object by its path, as in `fields.summary`."""
    flat: dict[str, Any] = {}
    for key, value in record.items():
        is_object = isinstance(value, Mapping) and value
        flat |= flattened(value, f"{prefix}{key}.") if is_object else {f"{prefix}{key}": value}
    return flat


def nested_text(value: Any) -> str:
    """Join a list's items. Of chat messages, only the user's turns count.

    Raises `ValueError` for an object that is neither a message nor holds a `text`.
    """
    if not isinstance(value, NESTED):
        return cell_text(value)
    if not isinstance(value, Mapping):
        return " ".join(filter(None, map(nested_text, value)))
    for speaker, words in _TURNS.items():
        if speaker in value:
            is_user = str(value[speaker]).lower() in _USERS
            return nested_text(value.get(words)) if is_user else ""
    if "text" in value:
        return nested_text(value["text"])
    raise ValueError(
        f"an object with the keys {', '.join(map(str, value))} stands where text belongs"
    )
