"""Layers of settings: nested dicts, as TOML gives them, in which a later layer wins."""

from functools import reduce
from typing import Any

Layer = dict[str, Any]


def merged(*layers: Layer) -> Layer:
    def merge(under: Any, over: Any) -> Any:
        if not (isinstance(under, dict) and isinstance(over, dict)):
            return over
        return under | {key: merge(under.get(key), value) for key, value in over.items()}

    return reduce(merge, layers, {})


def flattened(layer: Layer, prefix: str = "") -> Layer:
    """Return the same values under dotted names, such as `gru.units`."""
    flat: Layer = {}
    for key, value in layer.items():
        if isinstance(value, dict):
            flat |= flattened(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def nested(flat: Layer) -> Layer:
    """The reverse of `flattened`."""
    layers = []
    for name, value in flat.items():
        for key in reversed(name.split(".")):
            value = {key: value}
        layers.append(value)
    return merged(*layers)
