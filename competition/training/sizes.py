"""Interpolates the numbers in `sizes.toml`, which shrink a preset for a smaller set."""

import tomllib
from pathlib import Path
from typing import Any, Literal

import numpy as np

from competition.nested_settings import SettingsDict, flattened

FULL_SIZE = 200_000  # from this many pairs, a preset applies as it is written
# These are never raised above the preset's value, so that a smaller set never costs more.
WORK_SETTINGS = ("folds", "epochs", "units", "rounds", "leaves", "depth")
HIGHEST_BOOSTER_RATE = 0.2
TABLES = tomllib.loads(Path(__file__).with_name("sizes.toml").read_text("utf-8"))


def sized(
    preset: SettingsDict, table: Literal["training_pairs", "file_pairs"], pairs: int
) -> SettingsDict:
    """Return the table's settings for this many pairs. All names are dotted."""
    by_size = {int(size): flattened(layer) for size, layer in TABLES[table].items()}
    values = {}
    for name in preset:
        known = {size: layer[name] for size, layer in by_size.items() if name in layer}
        if known:
            values[name] = _interpolated(known | {FULL_SIZE: preset[name]}, pairs)

    for name in values:
        if not name.endswith(WORK_SETTINGS) or values[name] <= preset[name]:
            continue
        if name.endswith("rounds"):  # a booster with fewer rounds needs a higher learning rate
            rate_name = name.removesuffix("rounds") + "learning_rate"
            rate = values[rate_name] * values[name] / preset[name]
            values[rate_name] = _two_digits(min(rate, HIGHEST_BOOSTER_RATE))
        values[name] = preset[name]
    return values


def _interpolated(known: dict[int, Any], pairs: int) -> Any:
    """Interpolate between two sizes on a logarithmic scale, or a linear one beside a zero."""
    values = list(known.values())
    place = np.interp(np.log(max(pairs, 1)), np.log(list(known)), range(len(known)))
    below, share = divmod(float(place), 1)
    low = values[int(below)]
    high = values[int(np.ceil(place))]
    if low == high:
        return low
    value = low * (high / low) ** share if low and high else low + (high - low) * share
    return round(_two_digits(value)) if isinstance(high, int) else _two_digits(value)


def _two_digits(value: float) -> float:
    return float(f"{value:.2g}")
