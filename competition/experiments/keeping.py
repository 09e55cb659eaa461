"""Fills a run's folder in `history/` with all that it takes to inspect the run, or repeat it."""

import io
import os
import re
import shlex
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tomli_w

from competition.errors import InputError
from competition.experiments.analysis import slices
from competition.experiments.history import COMMAND, CONFIG, SHIFTS, SLICES, questions_file
from competition.experiments.outcome import Outcome
from competition.runtime.files import copy_file, share_file, write_or_share
from competition.serving.manifest import WEIGHTS

COPIED = (
    "oof.parquet",
    "test_predictions.parquet",
    "metrics.json",
    "importance.csv",
    "report.html",
)


def require_new_name(out: Path, name: str) -> None:
    if not re.fullmatch(r"\w([\w.+-]{0,78}\w)?", name):
        raise InputError(f"--name {name}: use up to 80 letters and digits, with . + - _ between.")
    if (out / "history" / name).exists():
        raise InputError(f"{out / 'history' / name}: a run has this name already. Choose another.")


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
        copy_model(draft / "model", folder / "model", os.listdir(draft / "model"))

    (folder / CONFIG).write_text(tomli_w.dumps(metrics["settings"]), "utf-8")
    command = _command(outcome, metrics, out.absolute() / "history" / name / CONFIG, out)
    (folder / COMMAND).write_text(f"{command}\n", "utf-8")

    # `compare` shows these. Runs on the same pairs share one file of their texts.
    slices(outcome).to_parquet(folder / SLICES)
    train = outcome.inputs.train
    content = io.BytesIO()
    sides = pa.table({"question1": train.question1, "question2": train.question2})
    pq.write_table(sides, content, compression="zstd")
    texts = questions_file(metrics["inputs"]["train"]["digest"])
    write_or_share(content.getvalue(), folder / texts, (out / "history").glob(f"*/{texts}"))


def copy_model(source: Path, target: Path, names: list[str]) -> None:
    """The weights are shared, and so take no more space."""
    target.mkdir(parents=True)
    for name in names:
        if (source / name).is_file():
            keep = share_file if name.endswith(WEIGHTS) else copy_file
            keep(source / name, target / name)


def _command(outcome: Outcome, metrics: dict[str, Any], config: Path, out: Path) -> str:
    """Return the command that makes the same run again, from any folder."""
    options = outcome.inputs.options
    data = metrics["data_options"]
    chosen = {
        "preset": metrics["preset"],
        "config": str(config),
        "seed": metrics["seed"],
        "test_prior": options.test_prior,
        "device": options.device,
        "threads": options.threads,
    }
    if data is None:
        chosen |= {"rows": options.rows, "columns": options.columns}
        chosen["vectors"] = options.vectors and os.fspath(options.vectors)
        arguments = ", ".join(
            f"{key}={value!r}" for key, value in chosen.items() if value is not None
        )
        extra = ", extra=extra" if options.extra else ""
        return f"# In Python, with the same tables:\n# run(train, test, {arguments}{extra})"

    words = ["qqp", "run"]
    for key in ("data", "train", "test", "vectors", "encoding", "rows", "cache"):
        chosen[key] = data[key]
    chosen["columns"] = ",".join(f"{role}={name}" for role, name in data["columns"].items()) or None
    for key, value in (chosen | {"out": out.absolute()}).items():
        if value is not None:
            words += [f"--{key.replace('_', '-')}", str(value)]
    if data["no_header"]:
        words.append("--no-header")
    files = data["extra"] or []
    for train_file, test_file in zip(files[::2], files[1::2], strict=True):
        words += ["--extra", train_file, test_file]
    return shlex.join(words)
