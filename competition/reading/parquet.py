"""Parquet files."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from competition.errors import InputError
from competition.features.tokens import flags
from competition.reading.block import BLOCK_ROWS, Block, column_text
from competition.reading.input_files import InputFile, check_size
from competition.reading.layout import OTHER, Layout, plain
from competition.reading.records import holds_nested_pairs, record_blocks


def read_parquet(source: InputFile, layout: Layout) -> Iterator[Block]:
    try:
        file = pq.ParquetFile(source.path)
        done = 0
        # pandas keeps an evenly spaced index as three numbers, not as a column.
        indexes = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        ranges = {one["name"]: one for one in indexes if isinstance(one, dict) and one["name"]}
        stored = [name for name in file.schema_arrow.names if not name.startswith("__index_level")]
        names = stored + [name for name in ranges if name not in stored]
        nested = [
            plain(field.name) for field in file.schema_arrow if pa.types.is_nested(field.type)
        ]
        named = [
            plain(part.partition(".")[0])
            for name in layout.reading.columns.values()
            for part in name.split("+")
        ]
        if holds_nested_pairs(stored, layout) or set(named) & set(nested):
            _check_decoded_size(file, stored, source)
            records = (record for batch in file.iter_batches() for record in batch.to_pylist())
            yield from record_blocks(enumerate(records, 1), layout, source)
            return
        chosen = {
            role: names[n] for role, n in layout.locate(list(map(str, names)), source).items()
        }
        if layout.peek_at_others:
            unfit = [one.name for one in file.schema_arrow if not _may_hold_numbers(one.type)]
            chosen = {
                key: one for key, one in chosen.items() if key[0] != OTHER or one not in unfit
            }
        wanted = [name for name in chosen.values() if name in stored]
        _check_decoded_size(file, wanted, source)
        for batch in file.iter_batches(BLOCK_ROWS // 10, columns=wanted):
            rows = np.arange(done, done + len(batch))
            done = done + len(batch)
            columns = {}
            kept = np.any([flags(batch[name].is_valid()) for name in wanted], axis=0)
            for role, name in chosen.items():
                steps = None if name in stored else ranges[name]
                cells = pa.array(steps["start"] + steps["step"] * rows) if steps else batch[name]
                if pa.types.is_nested(cells.type) and role[0] != OTHER:
                    raise InputError(f"{source}: the column {name!r} holds lists, not text.")
                kept |= bool(steps)
                columns[role] = column_text(cells)
            yield Block({role: one.filter(kept) for role, one in columns.items()}, rows[kept] + 1)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{source}: not a Parquet file of plain columns ({error}).") from error


def _may_hold_numbers(kind: pa.DataType) -> bool:
    types = pa.types
    kinds = types.is_primitive, types.is_decimal, types.is_string, types.is_large_string
    return any(is_kind(kind.value_type if types.is_dictionary(kind) else kind) for is_kind in kinds)


def _check_decoded_size(file: pq.ParquetFile, names: list[str], source: InputFile) -> None:
    """A few bytes can stand for gigabytes of repeats, so count those without making them."""
    groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
    size = 8 * file.metadata.num_rows * len(names)
    check_size(source, max(size, sum(group.total_byte_size for group in groups)))
    chunks = [group.column(number) for group in groups for number in range(group.num_columns)]
    texts = [one for one in chunks if one.physical_type == "BYTE_ARRAY" and one.has_dictionary_page]
    coded = list({one.path_in_schema for one in texts} & set(names))
    for batch in pq.ParquetFile(source.path, read_dictionary=coded).iter_batches(columns=coded):
        for column in filter(lambda one: pa.types.is_dictionary(one.type), batch.columns):
            size += pc.sum(pc.binary_length(column.dictionary).take(column.indices)).as_py() or 0
        check_size(source, size)
