"""JSON: one object a line, an array of objects or texts, perhaps under a key, or columns."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from competition.errors import InputError
from competition.reading.block import BLOCK_ROWS, TEXT, Block, cell_text
from competition.reading.layout import OTHER, Layout
from competition.reading.nested import NESTED, flattened, nested_text
from competition.reading.sources import Source
from competition.reading.text import read_lines, read_text

# A column with one of these names may hold both questions.
PAIR_NAMES = {"questions", "sentences", "texts", "pair", "set"}


class _Number(str):
    """A number with a fraction or an exponent, as it was written."""


_parse = json.JSONDecoder(parse_int=str, parse_float=_Number, parse_constant=lambda _: None).decode


def read_json(source: Source, layout: Layout) -> Iterator[Block]:
    return record_blocks(_records(source, layout), layout, source)


def record_blocks(
    records: Iterator[tuple[int, Any]], layout: Layout, source: object
) -> Iterator[Block]:
    """Read dicts, each given with its line."""
    places: dict[tuple[str, ...], dict[str, int]] = {}
    roles, first_line = list[str](), 0
    while batch := list(islice(records, BLOCK_ROWS)):
        rows = []
        for line, record in batch:
            if isinstance(record, str) and len(layout.required) == 1:
                record = {
                    layout.reading.columns.get(layout.required[0], layout.required[0]): record
                }
            if not isinstance(record, dict):
                raise InputError(f"{source}, line {line}: not a JSON object, as each row must be.")
            if "question2" in layout.required:
                record = _with_pair_unpacked(record)
            # Dotted names are for those who ask for one, and for the message when no column fits.
            is_known = tuple(record) in places
            if names_a_path(layout) or not (is_known or layout.is_header([*map(str, record)])):
                record = flattened(record)
            keys, values = tuple(map(str, record)), list(record.values())
            if keys not in places:
                places[keys] = layout.locate(keys, f"{source}, line {line}")
                roles, first_line = roles or list(places[keys]), first_line or line
                for late in [one for one in places[keys] if one not in roles and one[0] != OTHER]:
                    raise InputError(
                        f"{source}, line {first_line}: no {late}, though line {line} has one. Give "
                        "every record the same keys."
                    )
                roles += [one for one in places[keys] if one not in roles]
            rows.append(
                {
                    role: _text(values[n], role, layout, source, line)
                    for role, n in places[keys].items()
                }
            )
        try:
            columns = {role: pa.array([row.get(role, "") for row in rows], TEXT) for role in roles}
        except UnicodeEncodeError as error:
            raise InputError(
                f"{source}, from line {batch[0][0]}: an escape stands for half a character."
            ) from error
        yield Block(columns, np.array([line for line, _ in batch]))


def _with_pair_unpacked(record: dict[str, Any]) -> dict[str, Any]:
    """Hugging Face's copy of Quora's pairs has `"questions": {"id": [1, 2], "text": [a, b]}`."""
    for name in record.keys() & PAIR_NAMES:
        texts = record[name].get("text") if isinstance(record[name], dict) else record[name]
        if isinstance(texts, list | tuple | np.ndarray) and len(texts) == 2:
            first, second = (one.get("text") if isinstance(one, dict) else one for one in texts)
            return record | {"question1": first, "question2": second}
    return record


def names_a_path(layout: Layout) -> bool:
    return any("." in name for name in layout.reading.columns.values())


def holds_nested_pairs(names: list[str], layout: Layout) -> bool:
    return "question2" in layout.required and not PAIR_NAMES.isdisjoint(names)


def _records(source: Source, layout: Layout) -> Iterator[tuple[int, Any]]:
    """Each record with its line. In a file that is one document, records count as lines."""
    whole, encoding = None, layout.reading.encoding
    if source.suffix == ".json":
        with suppress(ValueError, RecursionError):
            whole = _parse(read_text(source, encoding))
    if isinstance(whole, dict):
        whole = _rows_within(whole, layout, source)
    if whole is not None:
        yield from enumerate(whole if isinstance(whole, list) else [whole], 1)
        return
    for number, line in enumerate(read_lines(source, encoding), 1):
        try:
            yield from [(number, _parse(line))] if line.strip() else []
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{source}, line {number}: not a JSON object. The file must be an array of "
                "objects, or have one on each line."
            ) from error


def _rows_within(document: dict[str, Any], layout: Layout, source: Source) -> list[Any]:
    """Find the rows in a file that is one object: a list under some key, or columns, or itself."""
    flat = flattened(document)
    lists = {path: one for path, one in flat.items() if isinstance(one, list) and one}
    if layout.is_header([path for path, one in flat.items() if not isinstance(one, NESTED)]):
        return [document]

    def fits(path: str) -> bool:
        first = lists[path][0]
        if isinstance(first, dict):
            return layout.is_header([*first, *flattened(_with_pair_unpacked(first))])
        return isinstance(first, str) and layout.is_header([path.rpartition(".")[2]])

    columns = list(document.values())
    are_lists = all(
        isinstance(one, list) and one and not isinstance(one[0], NESTED) for one in columns
    )
    if are_lists and len({len(one) for one in columns}) == 1:
        return [dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True)]
    fitting = list(filter(fits, lists))
    if len(fitting) > 1:
        raise InputError(f"{source}: {' and '.join(fitting)} could each be the rows. Keep one.")
    if fitting:
        return lists[fitting[0]]
    if not lists and columns and all(isinstance(one, dict) for one in columns):  # pandas' layout
        keys = dict.fromkeys(key for column in columns for key in column)
        return [{name: column.get(key) for name, column in document.items()} for key in keys]
    if lists and not layout.is_header(list(flat)):  # the message then names these rows' columns
        return max(lists.values(), key=lambda rows: (isinstance(rows[0], dict), len(rows)))
    return [document]


def _text(value: Any, role: str, layout: Layout, source: object, line: int) -> str:
    if isinstance(value, NESTED) and role[0] != OTHER:
        try:
            if role.startswith("question") and layout.names(role):
                return nested_text(value)
            raise ValueError("a list or object stands where text belongs")
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{source}, line {line}: {error}. Name a list in --columns to join its items, or "
                "name a field within an object, as in question=fields.summary."
            ) from error
    return cell_text(
        float(value) if isinstance(value, _Number) and role in ("id", "group") else value
    )
