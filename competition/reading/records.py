"""JSON: one object a line, an array of objects, or pandas' object of columns."""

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
from competition.reading.sources import Source
from competition.reading.text import read_lines, read_text

PAIR_NAMES = {"questions", "sentences", "texts", "pair", "set"}  # of a column that holds both


class _Number(str):
    """A number with a fraction or an exponent, as it was written."""


_parse = json.JSONDecoder(parse_int=str, parse_float=_Number, parse_constant=lambda _: None).decode


def read_json(source: Source, layout: Layout) -> Iterator[Block]:
    return record_blocks(_records(source, layout.reading.encoding), layout, source)


def record_blocks(
    records: Iterator[tuple[int, Any]], layout: Layout, source: object
) -> Iterator[Block]:
    """Read dicts, each given with its line."""
    places: dict[tuple[str, ...], dict[str, int]] = {}
    roles, first_line = list[str](), 0
    while batch := list(islice(records, BLOCK_ROWS)):
        rows = []
        for line, record in batch:
            if not isinstance(record, dict):
                raise InputError(f"{source}, line {line}: not a JSON object, as each row must be.")
            if "question2" in layout.required:
                record = _with_pair_unpacked(record)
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
                {role: _text(values[n], role, source, line) for role, n in places[keys].items()}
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


def holds_nested_pairs(names: list[str], layout: Layout) -> bool:
    return "question2" in layout.required and not PAIR_NAMES.isdisjoint(names)


def _records(source: Source, encoding: str) -> Iterator[tuple[int, Any]]:
    """Each record with its line. In a file that is one document, records count as lines."""
    whole = None
    if source.suffix == ".json":
        with suppress(ValueError, RecursionError):
            whole = _parse(read_text(source, encoding))
    if isinstance(whole, dict) and whole and all(isinstance(one, dict) for one in whole.values()):
        keys = dict.fromkeys(key for column in whole.values() for key in column)
        whole = [{name: column.get(key) for name, column in whole.items()} for key in keys]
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


def _text(value: Any, role: str, source: object, line: int) -> str:
    if isinstance(value, list | dict) and role[0] != OTHER:
        raise InputError(f"{source}, line {line}: a list or object stands where text belongs.")
    return cell_text(
        float(value) if isinstance(value, _Number) and role in ("id", "group") else value
    )
