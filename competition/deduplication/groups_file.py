"""The CSV file that `dedupe` writes. Users' text in it never becomes a formula."""

from typing import IO

import pandas as pd

from competition.runtime.files import as_spreadsheet_text


def write_groups(file: IO[str], rows: pd.DataFrame) -> None:
    for name in rows.columns.difference(["group", "keep", "probability", "group_size"]):
        rows[name] = rows[name].map(as_spreadsheet_text)
    header = [*map(as_spreadsheet_text, rows.columns)]
    rows.astype({"keep": int}).to_csv(
        file, header=header, index=False, float_format="%.6f", lineterminator="\n"
    )
