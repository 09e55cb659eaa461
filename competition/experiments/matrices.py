"""The last stack's inputs as tables, for other learners."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from competition.errors import InputError
from competition.experiments.history import PastRun
from competition.inputs import open_run
from competition.kaggle.final_stack import FinalInputs, final_stack_inputs
from competition.models.registry import BASE_MODELS
from competition.options import Options
from competition.reading.pairs import PairTable
from competition.runtime.files import as_spreadsheet_text, atomic_write
from competition.runtime.folders import require_ours_or_empty
from competition.runtime.log import inform
from competition.serving.origin import training_digest
from competition.serving.scores_file import typed_ids
from competition.training.booster_fit import StackData
from competition.training.text_model import train_text_model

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


def test_matrix(final: FinalInputs) -> Iterator[pa.Table]:
    """Yield it a chunk at a time."""
    ids = typed_ids(final.test.pairs.ids)
    start = 0
    for columns in final.test.chunks(final.test_columns):
        values = {name: columns[name].astype(np.float32) for name in final.stack_data.names}
        count = len(columns["text_stack"])
        yield pa.table({"test_id": ids[start : start + count]} | values)
        start += count


def write_matrices(run: PastRun, output: Path, threads: int | None) -> None:
    """Go through a finished run's stages again, from its cache, and write what they made."""
    require_ours_or_empty(output, {})
    options, training_rows = _recorded_options(run, threads)
    inform("Stages that have left the cache, or whose code has changed, are trained again.")
    with open_run(options) as (inputs, compute):
        if training_digest(inputs.train) != training_rows:
            raise InputError(f"{run.name}: its training file has changed since. Run again first.")
        text = train_text_model(inputs.train, inputs.recipe, compute)
        final = inputs.test and final_stack_inputs(inputs, inputs.test, text, compute)
        data = final.stack_data if final else text.stack.data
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


def _recorded_options(run: PastRun, threads: int | None) -> tuple[Options, str]:
    """Return the run's options, and the digest of its training rows."""
    metrics = run.metrics
    recorded = metrics.get("data_options")
    training_rows = metrics["inputs"]["train"]["digest"]
    if not recorded:
        raise InputError(f"{run.name}: this run has no record of its files. Run it again on files.")
    folders = {name: recorded[name] and Path(recorded[name]) for name in ("data", "cache")}
    chosen = {"preset": metrics["preset"], "seed": metrics["seed"], "config": metrics["settings"]}
    return Options(**recorded | folders | chosen, threads=threads), training_rows


def _write(path: Path, tables: Iterator[pa.Table]) -> None:
    first = next(tables)
    with atomic_write(path) as draft, pq.ParquetWriter(draft, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)
