"""The last stack's inputs as tables, for other learners."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from competition.experiments.repeating import recorded_options
from competition.experiments.stack_inputs import final_stack_inputs, stack_data
from competition.inputs import open_run
from competition.kaggle.final_stack import FinalColumns
from competition.models.registry import BASE_MODELS
from competition.outputs.history import PastRun
from competition.reading.pairs import PairTable
from competition.runtime.files import as_spreadsheet_text, atomic_write
from competition.runtime.folders import require_ours_or_empty
from competition.runtime.log import inform
from competition.serving.scores_file import typed_ids
from competition.training.booster_fit import StackData

OUT_OF_FOLD = "Out of fold: cross-validate on the `fold` column"
BY_FOLD = "Hides the row's own fold only: while fold K is held out, use known_fold_K.parquet"
LABEL_USE = dict.fromkeys([*BASE_MODELS, "text_stack", "predicted"], OUT_OF_FOLD) | {
    "extra": "As you made it"
}


def training_matrix(
    train: PairTable, data: StackData, held_out_fold: int | None = None
) -> pa.Table:
    count = len(train)
    columns = data.columns(held_out_fold)
    keys = {"id": typed_ids(train.ids), "fold": data.folds[:count], "is_duplicate": train.labels}
    return pa.table(keys | {name: columns[name][:count].astype(np.float32) for name in data.names})


def test_matrix(final: FinalColumns) -> Iterator[pa.Table]:
    """Yield it a chunk at a time."""
    ids = typed_ids(final.test.chunked.pairs.ids)
    start = 0
    for columns in final.test.chunked.chunks(final.test_columns):
        values = {name: columns[name].astype(np.float32) for name in final.stack_data.names}
        count = len(columns["text_stack"])
        yield pa.table({"test_id": ids[start : start + count]} | values)
        start += count


def write_matrices(run: PastRun, output: Path, threads: int | None) -> None:
    """Go through a finished run's stages again, from its cache, and write what they made."""
    require_ours_or_empty(output, {})
    options = replace(recorded_options(run), threads=threads)
    inform("Stages that have left the cache, or whose code has changed, are trained again.")
    with open_run(options) as (inputs, compute):
        final = inputs.test and final_stack_inputs(inputs, compute)
        data = final.stack_data if final else stack_data("text_stack", inputs, compute)
        _write(output / "train.parquet", iter([training_matrix(inputs.train, data)]))
        known = [name for name in data.names if name not in data.fixed_columns]
        for fold in data.fold_numbers if known else ():
            table = training_matrix(inputs.train, data, fold).select(["id", *known])
            _write(output / f"known_fold_{fold}.parquet", iter([table]))
        if final:
            _write(output / "test.parquet", test_matrix(final))
    columns = pd.DataFrame(data.features, columns=["feature", "family", "meaning"])
    columns["made_from_labels"] = columns["family"].map(LABEL_USE).fillna("No")
    columns.loc[columns["feature"].isin(known), "made_from_labels"] = BY_FOLD
    columns.map(as_spreadsheet_text).to_csv(output / "columns.csv", index=False)
    inform(
        f"Wrote {len(columns)} features to {output}. columns.csv says which were made from labels: "
        "those are safe only on the folds in the `fold` column."
    )


def _write(path: Path, tables: Iterator[pa.Table]) -> None:
    first = next(tables)
    with atomic_write(path) as draft, pq.ParquetWriter(draft, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)
