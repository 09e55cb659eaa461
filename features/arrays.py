"""Helpers for ragged arrays, strings and feature columns.

A ragged array is a flat array plus offsets: row `i` is `flat[offsets[i]:offsets[i + 1]]`.
"""

from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from competition.features.compiled import compiled

Array = npt.NDArray[Any]
Columns = dict[str, Array]


class Feature(NamedTuple):
    """One input of a stack."""

    name: str
    family: str
    meaning: str


def features_of(family: str, meanings: dict[str, str]) -> list[Feature]:
    return [Feature(name, family, meaning) for name, meaning in meanings.items()]


def offsets_of(lengths: Array) -> Array:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


@compiled()
def take_rows(flat: Array, offsets: Array, rows: Array) -> tuple[Array, Array]:
    """Return the ragged array made of the given rows, in their order."""
    taken_offsets = np.zeros(len(rows) + 1, np.int64)
    for i, row in enumerate(rows):
        taken_offsets[i + 1] = taken_offsets[i] + offsets[row + 1] - offsets[row]
    taken = np.empty(taken_offsets[-1], flat.dtype)
    for i, row in enumerate(rows):
        for step in range(offsets[row + 1] - offsets[row]):
            taken[taken_offsets[i] + step] = flat[offsets[row] + step]
    return taken, taken_offsets


def keep_items(flat: Array, offsets: Array, keep: Array) -> tuple[Array, Array]:
    """Drop the items of a ragged array where `keep` is false."""
    return flat[keep], offsets_of(row_sums(keep, offsets))


@compiled()
def row_sums(flat: Array, offsets: Array) -> Array:
    """Sum each row of a ragged array of integers or flags."""
    sums = np.zeros(len(offsets) - 1, np.int64)
    for row in range(len(sums)):
        for place in range(offsets[row], offsets[row + 1]):
            sums[row] += flat[place]
    return sums


def hash_strings(strings: pa.Array) -> Array:
    """Hash each string to 64 bits, the same on every machine. Saved models rely on the values."""
    strings = strings.cast(pa.large_string())
    _, offsets, data = strings.buffers()
    bounds = np.frombuffer(offsets, np.int64)[strings.offset : strings.offset + len(strings) + 1]
    return _hash_bytes(np.frombuffer(data or b"", np.uint8), bounds)


@compiled()
def _hash_bytes(data: Array, bounds: Array) -> Array:
    hashes = np.empty(max(len(bounds) - 1, 0), np.uint64)
    for i in range(len(hashes)):
        value = np.uint64(0xCBF29CE484222325)  # FNV-1a
        for position in range(bounds[i], bounds[i + 1]):
            value = (value ^ np.uint64(data[position])) * np.uint64(0x100000001B3)
        # FNV's low bits are weak, and buckets are chosen by them.
        value = (value ^ (value >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        hashes[i] = value ^ (value >> np.uint64(29))
    return hashes


def combine_hashes(left: Array, right: Array) -> Array:
    """Hash ordered pairs of hashes."""
    combined: Array = left * np.uint64(0x9E3779B97F4A7C15) + right
    return combined


def look_up(sorted_keys: Array, values: Array, keys: Array, default: float) -> Array:
    """Return the value of each key, or `default` where it is absent."""
    if not len(sorted_keys):
        return np.full(len(keys), default, values.dtype)
    places = np.searchsorted(sorted_keys, keys).clip(max=len(sorted_keys) - 1)
    return np.where(sorted_keys[places] == keys, values[places], default)


def is_among(sorted_keys: Array, keys: Array) -> Array:
    return np.searchsorted(sorted_keys, keys, "right") > np.searchsorted(sorted_keys, keys)


def shared_items(
    keys: Array, offsets: Array, first: Array, second: Array
) -> list[tuple[Array, Array, Array]]:
    """Compare pairs of rows of a ragged array of hashes.

    For each side, return its items' places in `keys`, their offsets by pair, and whether the other
    side has each item too.
    """
    sides = [take_rows(np.arange(len(keys)), offsets, rows) for rows in (first, second)]
    # Each key is made particular to its pair, so that one look-up serves all pairs.
    pairs = np.arange(len(first), dtype=np.uint64)
    one, other = (
        combine_hashes(keys[places], np.repeat(pairs, np.diff(bounds))) for places, bounds in sides
    )
    shared = is_among(np.sort(other), one), is_among(np.sort(one), other)
    return [(side[0], side[1], flags) for side, flags in zip(sides, shared, strict=True)]


def blocks_of_pairs(pairs: Array, items: int) -> list[Array]:
    """Split pairs that hold this many items in all, to bound the memory of `shared_items`."""
    return np.array_split(pairs, items // 2_000_000 + 1)


def ratio(numerator: Array, denominator: Array) -> Array:
    """Divide, with 0 where the denominator is 0."""
    quotient: Array = numerator / np.where(denominator == 0, 1, denominator)
    return quotient


def both_sides(name: str, first: Array, second: Array) -> Columns:
    """Turn a one-sided value into two columns that ignore the order of the questions."""
    return {f"{name}_min": np.minimum(first, second), f"{name}_max": np.maximum(first, second)}


def both_meanings(meanings: dict[str, str]) -> dict[str, str]:
    """Describe the columns that `both_sides` makes."""
    return {
        f"{name}_{end}": f"{meaning} (the {side} of the two sides)"
        for name, meaning in meanings.items()
        for end, side in (("min", "lower"), ("max", "higher"))
    }


def as_float32(columns: Columns) -> Columns:
    """Copies, as a view would keep the whole of a larger array in memory."""
    return {name: np.array(values, np.float32) for name, values in columns.items()}
