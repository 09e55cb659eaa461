"""Settings as nested dicts, as TOML gives them: merging them, and dotted names."""

from functools import reduce
from typing import Any

SettingsDict = dict[str, Any]
# Settings that were stored up to version 0.5 have these names.
FORMER_NAMES = {
    "transformer_folds": "transformer.folds",
    "average_transformers": "transformer.average",
}


def merged(*layers: SettingsDict) -> SettingsDict:
    """A later one wins."""

    def merge(under: Any, over: Any) -> Any:
        if not (isinstance(under, dict) and isinstance(over, dict)):
            return over
        return under | {key: merge(under.get(key), value) for key, value in over.items()}

    return reduce(merge, layers, {})


def flattened(layer: SettingsDict, prefix: str = "") -> SettingsDict:
    """Return the same values under dotted names, such as `gru.units`."""
    flat: SettingsDict = {}
    for key, value in layer.items():
        if isinstance(value, dict):
            flat |= flattened(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def nested(flat: SettingsDict) -> SettingsDict:
    """The reverse of `flattened`."""
    layers = []
    for name, value in flat.items():
        for key in reversed(name.split(".")):
            value = {key: value}
        layers.append(value)
    return merged(*layers)


def with_current_names(flat: SettingsDict) -> SettingsDict:
    """Migrate stored settings, which are given under dotted names."""
    current = {FORMER_NAMES.get(name, name): value for name, value in flat.items()}
    always_encode = current.pop("always_encode", None)
    if always_encode is not None and current.get("encoder_features", "auto") == "auto":
        current["encoder_features"] = always_encode or "auto"
    return current
