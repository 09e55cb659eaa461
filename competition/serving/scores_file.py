"""A submission's layout, and ids as they leave the program."""

from collections.abc import Iterable
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from competition.features.arrays import Array
from competition.runtime.files import as_spreadsheet_text


def write_scores(file: IO[str], blocks: Iterable[tuple[pa.Array, Array]]) -> None:
    """Write blocks of ids and probabilities."""
    file.write("test_id,is_duplicate\n")
    for ids, probabilities in blocks:
        table = pd.DataFrame({"test_id": _as_cells(ids), "p": probabilities})
        table.to_csv(file, header=False, index=False, float_format="%.6f", lineterminator="\n")


def _as_cells(ids: pa.Array) -> pd.Series:
    cells = ids.to_pandas()
    is_text = not pa.types.is_integer(ids.type)
    is_risky = is_text and pc.any(pc.match_substring_regex(ids, r"^[-=+@\t\r]")).as_py()
    return cells.map(as_spreadsheet_text) if is_risky else cells


def typed_ids(ids: pa.Array) -> pa.Array:
    """Integers where that changes no id, so that Parquet outputs join with Kaggle's files."""
    plain = pc.all(pc.match_substring_regex(ids, "^(0|[1-9][0-9]{0,17})$")).as_py()
    return ids.cast(pa.int64()) if plain else ids
