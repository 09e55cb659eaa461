"""JSON: one object a line, an array of objects or texts, perhaps under a key, or columns."""

import json
from collections import Counter
from collections.abc import Container, Iterator
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from competition.errors import InputError
from competition.reading.block import BLOCK_ROWS, TEXT, Block, cell_text
from competition.reading.input_files import InputFile
from competition.reading.layout import OTHER, USUAL_NAMES, Layout, plain
from competition.reading.nested import NAME_A_FIELD, NESTED, NestedText, flattened
from competition.reading.text import read_lines, read_text

# A column with one of these names may hold both questions.
PAIR_NAMES = {"questions", "sentences", "texts", "pair", "set"}
# Where records have more keys than this between them, the rare ones share one column, as JSON.
MOST_COLUMNS, RARE_SHARE, RARE_KEYS = 100, 0.05, "other_fields"


class _Number(str):
    """A number with a fraction or an exponent, as it was written."""


_parse = json.JSONDecoder(parse_int=str, parse_float=_Number, parse_constant=lambda _: None).decode


def read_json(source: InputFile, layout: Layout) -> Iterator[Block]:
    return record_blocks(_records(source, layout), layout, source)


def record_blocks(
    records: Iterator[tuple[int, Any]], layout: Layout, source: object
) -> Iterator[Block]:
    """Read dicts, each given with its line."""
    places: dict[tuple[str, ...], dict[str, int]] = {}  # of the parts, for each set of keys
    roles: list[str] = []
    own_columns: set[str] = set()  # the keys that have a column each
    first_line = 0
    nested_text = NestedText()
    while batch := list(islice(records, BLOCK_ROWS)):
        flat = [_flat_record(record, line, layout, places, source) for line, record in batch]
        own_columns |= _keys_worth_a_column(flat, own_columns, layout)
        rows = []
        for (line, _), record in zip(batch, flat, strict=True):
            record = _with_rare_keys_gathered(record, own_columns)
            keys = tuple(map(str, record))
            values = list(record.values())
            if keys not in places:
                places[keys] = layout.locate(keys, f"{source}, line {line}")
                added = [role for role in places[keys] if role not in roles]
                late = [role for role in added if role[0] != OTHER]
                if late and first_line:
                    raise InputError(
                        f"{source}, line {first_line}: no {late[0]}, though line {line} has one. "
                        "Give every record the same keys."
                    )
                roles += added
                first_line = first_line or line
            rows.append(
                {
                    role: _text(values[place], role, layout, nested_text, source, line)
                    for role, place in places[keys].items()
                }
            )
        try:
            columns = {role: pa.array([row.get(role, "") for row in rows], TEXT) for role in roles}
        except UnicodeEncodeError as error:
            raise InputError(
                f"{source}, from line {batch[0][0]}: an escape stands for half a character."
            ) from error
        yield Block(columns, np.array([line for line, _ in batch]))
    nested_text.report(source)


def _flat_record(
    record: Any, line: int, layout: Layout, known_keys: Container[tuple[str, ...]], source: object
) -> dict[str, Any]:
    if isinstance(record, str) and len(layout.required) == 1:
        record = {layout.reading.columns.get(layout.required[0], layout.required[0]): record}
    if not isinstance(record, dict):
        raise InputError(f"{source}, line {line}: not a JSON object, as each row must be.")
    if "question2" in layout.required:
        record = _with_pair_unpacked(record)
    if (
        layout.required == ("question",)
        and not layout.names("question")
        and "question" not in record
    ):
        _refuse_page(record, line, layout, source)
    # Dotted names are for those who ask for one, and for the message when no column fits.
    if not names_a_path(layout) and (tuple(record) in known_keys or _is_header(record, layout)):
        return record
    record = flattened(record)
    for path in _named_columns(layout):
        for parent in [key for key in record if path.startswith(f"{key}.")]:
            if record[parent] in (None, {}):  # then so is every field within it
                record[path] = None
    return record


def _refuse_page(record: dict[str, Any], line: int, layout: Layout, source: object) -> None:
    """A page of results has the `query` that it answers, or a `text` above a list of questions."""
    if not any(isinstance(value, NESTED) for value in record.values()):
        return
    own = {plain(str(key)): key for key in record}
    used = next((name for name in USUAL_NAMES["question"] if name in own), None)
    if used not in ("query", "text"):
        return
    for path, rows in flattened(record).items():
        has_records = isinstance(rows, list) and rows and isinstance(rows[0], dict)
        if has_records and (used == "query" or "question" in map(plain, rows[0])):
            raise InputError(
                f"{source}, line {line}: either {own[used]!r} or the records in {path} could be "
                f"the questions. Pass --columns question={own[used]}, or save those records alone, "
                "one on each line."
            )


def _is_header(record: dict[str, Any], layout: Layout) -> bool:
    return layout.is_header([*map(str, record)])


def _named_columns(layout: Layout) -> list[str]:
    return [part for name in layout.reading.columns.values() for part in name.split("+")]


def _keys_worth_a_column(records: list[dict[str, Any]], have: set[str], layout: Layout) -> set[str]:
    counts = Counter(key for record in records for key in record)
    if len(have | counts.keys()) <= MOST_COLUMNS:
        return set(counts)
    named = set(map(plain, _named_columns(layout)))
    return {
        key
        for key, count in counts.items()
        if count > max(RARE_SHARE * len(records), 1)
        or plain(str(key)) in named
        or layout.fit([str(key)])
    }


def _with_rare_keys_gathered(record: dict[str, Any], own_columns: set[str]) -> dict[str, Any]:
    if own_columns.issuperset(record):
        return record
    rare = {key: value for key, value in record.items() if key not in own_columns}
    usual = {key: value for key, value in record.items() if key in own_columns}
    if RARE_KEYS in usual:
        rare[RARE_KEYS] = usual[RARE_KEYS]
    return usual | {RARE_KEYS: json.dumps(rare, ensure_ascii=False, default=str)}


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


def _records(source: InputFile, layout: Layout) -> Iterator[tuple[int, Any]]:
    """Each record with its line. In a file that is one document, records count as lines."""
    encoding = layout.reading.encoding
    whole = _document(read_text(source, encoding), source) if source.suffix == ".json" else None
    if isinstance(whole, dict):
        whole = _rows_within(whole, layout, source)
    if whole is not None:
        yield from enumerate(whole if isinstance(whole, list) else [whole], 1)
        return
    for number, line in enumerate(read_lines(source, encoding), 1):
        try:
            if line.strip():
                yield number, _parse(line)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{source}, line {number}: not a JSON object ({_cause(error)}). Fix the line, or "
                "end the file's name in .json if it is one document."
            ) from error


def _document(text: str, source: InputFile) -> Any:
    """Return None if the file is empty, or has a value on each line."""
    try:
        return _parse(text) if text.strip() else None
    except (json.JSONDecodeError, RecursionError) as error:
        if isinstance(error, json.JSONDecodeError) and error.msg == "Extra data":
            is_one_line = "\n" not in text[: error.pos].strip()
            if is_one_line:
                return None
        place = f", line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise InputError(f"{source}{place}: not valid JSON ({_cause(error)}). Fix it.") from error


def _cause(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"{error.msg.removesuffix(' at')} at column {error.colno}"
    return "it is nested too deeply"


def _rows_within(document: dict[str, Any], layout: Layout, source: InputFile) -> list[Any]:
    """Find the rows in a file that is one object: a list under some key, or columns, or itself."""
    flat = flattened(document)
    lists = {path: one for path, one in flat.items() if isinstance(one, list) and one}
    own_keys = [path for path, one in flat.items() if not isinstance(one, NESTED)]

    def fits(path: str) -> bool:
        first = lists[path][0]
        if isinstance(first, dict):
            return layout.is_header([*first, *flattened(_with_pair_unpacked(first))])
        return isinstance(first, str) and layout.is_header([path.rpartition(".")[2]])

    if layout.is_header(own_keys):
        lists = {path: one for path, one in lists.items() if isinstance(one[0], dict) or fits(path)}
        if _is_one_record(own_keys, lists, layout, source):
            return [document]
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
    if not lists or (layout.is_header(list(flat)) and not layout.is_header(own_keys)):
        return [document]
    # Records that do not fit are refused later, in a message that names their columns.
    if of_records := [rows for rows in lists.values() if isinstance(rows[0], dict)]:
        return max(of_records, key=len)
    if len(lists) > 1:
        raise InputError(
            f"{source}: it is unclear which of {', '.join(lists)} holds the rows. Name a list of "
            "texts with --columns question=NAME, or save an array of objects, as pandas does with "
            "orient='records'."
        )
    return next(iter(lists.values()))


def _is_one_record(
    own_keys: list[str], lists: dict[str, list[Any]], layout: Layout, source: InputFile
) -> bool:
    """An object has a question's key and lists of records. Is it a row, or an export's envelope?"""
    question_keys = [key for key in own_keys if layout.is_header([key])]
    for path, records in lists.items():
        if isinstance(records[0], dict) and (both := records[0].keys() & set(question_keys)):
            raise InputError(
                f"{source}: the object itself and the records in {path} each have {min(both)!r}, "
                "so either could be the rows. Keep only the rows, as an array."
            )
    # An envelope often has a `query` or a `text` of its own, such as the search that it answers.
    is_plain = layout.names("question") or "question" in map(plain, own_keys)
    return not lists or len(layout.required) > 1 or is_plain


def _text(
    value: Any, role: str, layout: Layout, nested_text: NestedText, source: object, line: int
) -> str:
    if isinstance(value, NESTED) and role[0] == OTHER and layout.peek_at_others:
        return ""
    if isinstance(value, NESTED) and role[0] != OTHER:
        try:
            if role.startswith("question") and layout.names(role):
                return nested_text(value)
            raise ValueError(f"a list or object stands where text belongs. {NAME_A_FIELD}")
        except (ValueError, RecursionError) as error:
            raise InputError(f"{source}, line {line}: {error}.") from error
    return cell_text(
        float(value) if isinstance(value, _Number) and role in ("id", "group") else value
    )
