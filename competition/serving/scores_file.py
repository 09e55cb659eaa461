"""Files of probabilities, and ids as they leave the program."""

from collections.abc import Iterable
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from competition.features.arrays import Array
from competition.reading.sample_submission import USUAL_HEADER
from competition.runtime.files import as_spreadsheet_text, atomic_write

Scores = Iterable[tuple[pa.Array, Array]]  # blocks of ids and probabilities
DECISION = "decision"


def write_scores(
    file: IO[str],
    blocks: Scores,
    header: tuple[str, str] = USUAL_HEADER,
    threshold: float | None = None,
) -> None:
    """With a `threshold`, a third column says which pairs reach it."""
    for number, (ids, probabilities) in enumerate(blocks):
        table = pd.DataFrame(
            {"id": _as_cells(ids), "p": probabilities} | _decisions(probabilities, threshold)
        )
        names = [*map(as_spreadsheet_text, header), *table.columns[2:]]
        table.to_csv(
            file,
            header=names if number == 0 else False,
            index=False,
            float_format="%.6f",
            lineterminator="\n",
        )


def write_parquet_scores(
    path: Path, blocks: Scores, id_type: pa.DataType, threshold: float | None
) -> None:
    fields = [*zip(USUAL_HEADER, (id_type, pa.float64()), strict=True)]
    schema = pa.schema(fields if threshold is None else [*fields, (DECISION, pa.int8())])
    with atomic_write(path) as draft, pq.ParquetWriter(draft, schema) as writer:
        for ids, probabilities in blocks:
            columns = [
                ids.cast(id_type),
                probabilities,
                *_decisions(probabilities, threshold).values(),
            ]
            writer.write_table(pa.table(columns, schema=schema))


def _decisions(probabilities: Array, threshold: float | None) -> dict[str, Array]:
    return {} if threshold is None else {DECISION: (probabilities >= threshold).astype(np.int8)}


def _as_cells(ids: pa.Array) -> pd.Series:
    cells = ids.to_pandas()
    is_text = not pa.types.is_integer(ids.type)
    is_risky = is_text and pc.any(pc.match_substring_regex(ids, r"^[-=+@\t\r]")).as_py()
    return cells.map(as_spreadsheet_text) if is_risky else cells


def typed_ids(ids: pa.Array) -> pa.Array:
    """Integers where that changes no id, so that Parquet outputs join with Kaggle's files."""
    plain = pc.all(pc.match_substring_regex(ids, "^(0|[1-9][0-9]{0,17})$")).as_py()
    return ids.cast(pa.int64()) if plain else ids
