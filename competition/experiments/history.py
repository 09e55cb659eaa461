"""`history/`: each run's predictions and settings, under its name."""

import io
import json
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import logit

from competition.errors import InputError
from competition.models.interface import Array
from competition.reading.pairs import PairTable
from competition.runtime.files import write_or_share
from competition.runtime.folders import commit_stamp, read_committed
from competition.runtime.log import warn
from competition.serving.origin import training_digest

KEPT = ("oof.parquet", "test_predictions.parquet", "metrics.json")
SHIFTS, SLICES = "prior_shifts.npy", "slices.parquet"


def require_new_name(out: Path, name: str) -> None:
    if not re.fullmatch(r"\w([\w.+-]{0,78}\w)?", name):
        raise InputError(f"--name {name}: use up to 80 letters and digits, with . + - _ between.")
    if (out / "history" / name).exists():
        raise InputError(f"{out / 'history' / name}: a run has this name already. Choose another.")


def keep_run(draft: Path, name: str, shifts: Array | float | None) -> None:
    folder = draft / "history" / name
    folder.mkdir(parents=True)
    for kept in filter(lambda kept: (draft / kept).exists(), KEPT):
        shutil.copyfile(draft / kept, folder / kept)
    if shifts is not None:
        np.save(folder / SHIFTS, np.asarray(shifts, np.float32))


def keep_pairs(draft: Path, out: Path, name: str, train: PairTable, slices: pd.DataFrame) -> None:
    """Keep what `compare` shows of the training pairs. Runs on the same pairs share their texts."""
    folder = draft / "history" / name
    texts = _questions_file(training_digest(train))
    slices.to_parquet(folder / SLICES)
    content = io.BytesIO()
    sides = pa.table({"question1": train.question1, "question2": train.question2})
    pq.write_table(sides, content, compression="zstd")
    write_or_share(content.getvalue(), folder / texts, (out / "history").glob(f"*/{texts}"))


def _questions_file(training_rows: str) -> str:
    return f"questions-{training_rows}.parquet"


@dataclass(frozen=True)
class PastRun:
    folder: Path
    metrics: dict[str, Any]

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def best_stack(self) -> str:
        return str(list(self.metrics["stacks"])[-1])

    def table(self, name: str) -> pd.DataFrame:
        try:
            return pd.read_parquet(self.folder / name)
        except (ValueError, OSError) as error:
            raise InputError(f"{self.folder / name}: damaged. Run {self.name} again.") from error

    def pairs(self) -> tuple[pd.DataFrame, pd.DataFrame] | None:
        """Return the training pairs' texts and slices, which runs of earlier releases lack."""
        names = _questions_file(self.metrics["inputs"]["train"]["digest"]), SLICES
        if not all((self.folder / name).exists() for name in names):
            return None
        try:
            return self.table(names[0]), self.table(names[1])
        except InputError:
            warn(f"{self.folder}: its questions are damaged, so they are not used.")
            return None

    def logits(self, name: str, model: str) -> Array:
        return np.asarray(logit(self.table(name)[model].to_numpy()))


def past_runs(out: Path, names: list[str]) -> list[PastRun]:
    """The named runs, or with no names the last two."""
    runs = {}
    for path in (out / "history").glob("*/metrics.json"):
        try:
            metrics = json.loads(path.read_bytes())
            runs[path.parent.name] = metrics["time"], PastRun(path.parent, metrics)
        except (ValueError, KeyError, TypeError):
            continue  # someone else's, or spoiled
    known = sorted(runs, key=lambda name: runs[name][0])
    for name in set(names) - set(known):
        latest = ", ".join(known[-10:]) or "none"
        raise InputError(f"{out}: no run is named {name!r}. The latest are: {latest}.")
    chosen = [runs[name][1] for name in names or known[-2:]]
    if len(chosen) < 2:
        raise InputError(
            f"{out}: this needs two runs from its history/. Check --out and the names."
        )
    return chosen


def require_same(runs: list[PastRun], role: str) -> None:
    for run in runs[1:]:
        if run.metrics["inputs"][role] != runs[0].metrics["inputs"][role]:
            kind = "training" if role == "train" else role
            raise InputError(
                f"{runs[0].name} and {run.name} have different {kind} rows, so their "
                "predictions do not line up."
            )


def last_importance(out: Path, chosen: str | None) -> tuple[str, pd.DataFrame, pd.DataFrame]:
    """Return a stack's name, and the importance of its features and of its families."""
    while True:  # both files must be of one run, even if another run is replacing them
        stamp = commit_stamp(out, "metrics.json")
        table, metrics = (read_committed(out, name) for name in ("importance.csv", "metrics.json"))
        if commit_stamp(out, "metrics.json") == stamp:
            break
    try:
        features = pd.read_csv(io.BytesIO(table or b""), keep_default_na=False)
        stacks = json.loads(metrics or b"")["stacks"]
        stack = f"{chosen}_stack" if chosen else list(stacks)[-1]
        if stack not in stacks:
            raise InputError(f"{out}: this run had no test pairs, and so no final stack.")
        return stack, features[features["stack"] == stack], pd.DataFrame(stacks[stack]["families"])
    except (ValueError, KeyError) as error:
        raise InputError(f"{out}: no finished run here. Run first, or check --out.") from error
