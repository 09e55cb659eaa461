"""Fills a run's folder in `history/` with all that it takes to inspect the run, or repeat it."""

import glob
import io
import os
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tomli_w

from competition.outputs.analysis import slices
from competition.outputs.history import COMMAND, CONFIG, SHIFTS, SLICES, questions_file
from competition.outputs.outcome import Outcome
from competition.runtime.files import copy_file, write_or_share
from competition.serving.manifest import WEIGHTS

COPIED = (
    "oof.parquet",
    "test_predictions.parquet",
    "metrics.json",
    "importance.csv",
    "shap.parquet",
    "report.html",
)
REPEAT = """\
# Run this file with sh. Without sh, as on Windows, run `qqp repeat` with this run's name.
qqp repeat "$(dirname "$0")" "$@"
"""


def keep_run(outcome: Outcome, metrics: dict[str, Any], draft: Path, out: Path) -> None:
    """`draft` holds the run's outputs, and will replace those in `out`."""
    name = metrics["name"]
    folder = draft / "history" / name
    folder.mkdir(parents=True)
    for file in COPIED:
        if (draft / file).exists():
            shutil.copyfile(draft / file, folder / file)
    if outcome.submission:
        np.save(folder / SHIFTS, np.asarray(outcome.submission.correction.shifts, np.float32))
    if outcome.inputs.options.name:
        copy_model(draft / "model", folder / "model", os.listdir(draft / "model"), out)

    (folder / CONFIG).write_text(tomli_w.dumps(metrics["settings"]), "utf-8")
    (folder / COMMAND).write_bytes(_command(outcome, metrics).encode())

    # `compare` shows these. Runs on the same pairs share one file of their texts.
    slices(outcome).to_parquet(folder / SLICES)
    train = outcome.inputs.train
    content = io.BytesIO()
    sides = pa.table({"question1": train.question1, "question2": train.question2})
    pq.write_table(sides, content, compression="zstd")
    texts = questions_file(metrics["inputs"]["train"]["digest"])
    write_or_share(content.getvalue(), folder / texts, (out / "history").glob(f"*/{texts}"))


def copy_model(source: Path, target: Path, names: list[str], out: Path) -> None:
    """Models in `history/` share equal weights with each other, and with no file outside it."""
    target.mkdir(parents=True)
    for name in names:
        if not (source / name).is_file():
            continue
        if name.endswith(WEIGHTS):
            kept = (out / "history").glob(f"*/model/{glob.escape(name)}")
            write_or_share((source / name).read_bytes(), target / name, kept)
        else:
            copy_file(source / name, target / name)


def _command(outcome: Outcome, metrics: dict[str, Any]) -> str:
    """Return a script that makes the same run again, wherever its folder has gone."""
    if metrics["data_options"] is not None:
        return REPEAT
    options = outcome.inputs.options
    chosen = {
        "preset": metrics["preset"],
        "seed": metrics["seed"],
        "test_prior": options.test_prior,
        "device": options.device,
        "threads": options.threads,
        "rows": options.rows,
        "columns": options.columns,
        "vectors": options.vectors and os.fspath(options.vectors),
        "trust_extra": options.trust_extra or None,
    }
    arguments = [f"{key}={value!r}" for key, value in chosen.items() if value is not None]
    arguments += [
        f"{key}={key}" for key in ("extra", "train_only") if getattr(options, key) is not None
    ]
    return (
        "# In Python, with the same tables, and this file's folder as `folder`:\n"
        f'# run(train, test, config=f"{{folder}}/{CONFIG}", {", ".join(arguments)})\n'
    )
