"""The CSV file that `search` writes. Users' text in it never becomes a formula."""

import csv
from typing import IO, Any

import pyarrow as pa

from competition.columns.catalogue import free_names
from competition.runtime.files import as_spreadsheet_text
from competition.runtime.log import progress
from competition.search.collection import other_columns
from competition.search.index import Index
from competition.search.queries import QUERIES_AT_ONCE


def write_matches(file: IO[str], index: Index, queries: pa.Table, **options: Any) -> None:
    """Search with these `options`, and write a row for each match."""
    ids = {"query_id": "id" in queries.column_names, "question_id": index.has_ids}
    header = ["query", "rank", "question", "probability", *(name for name in ids if ids[name])]
    others = free_names(other_columns(index.contents.collection), [*header, *ids], "question_")
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(as_spreadsheet_text, header + others))
    with progress("search", len(queries)) as advance:
        for start in range(0, len(queries), QUERIES_AT_ONCE):
            block = queries.slice(start, QUERIES_AT_ONCE)
            found = index.search(block, **options)
            for query, matches in zip(block.to_pylist(), found, strict=True):
                for rank, match in enumerate(matches, 1):
                    chance = "" if match.probability is None else f"{match.probability:.6f}"
                    row = [query["question"], str(rank), match.question, chance]
                    row += [one for one in (query.get("id"), match.id) if one is not None]
                    writer.writerow(map(as_spreadsheet_text, [*row, *match.fields.values()]))
            advance(len(block))
