"""Finds and reads the runs in `history/`. It imports little, so that looking at runs is quick."""

import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from competition.errors import InputError
from competition.models.interface import Array
from competition.nested_settings import SettingsDict, flattened, with_current_names
from competition.outputs.leaks import Leaks, leak_warnings
from competition.outputs.repair import repair_if_idle
from competition.runtime.folders import commit_stamp, read_committed
from competition.runtime.log import warn

SHIFTS, SLICES = "prior_shifts.npy", "slices.parquet"
CONFIG, COMMAND = "config.toml", "command.txt"
STARTER = "starter"
# What a run's folder may lack: runs of earlier releases have none of these.
OPTIONAL_PARTS = {
    "report": "report.html",
    "importances": "importance.csv",
    "config": CONFIG,
    "model": "model",
}


def questions_file(training_digest: str) -> str:
    return f"questions-{training_digest}.parquet"


@dataclass(frozen=True)
class PastRun:
    folder: Path
    metrics: dict[str, Any]
    name: str

    @property
    def best_stack(self) -> str:
        return str(list(self.metrics["stacks"])[-1])

    @property
    def settings(self) -> SettingsDict:
        """Under today's dotted names. Up to version 0.6 there was no refit to record."""
        recorded = with_current_names(flattened(self.metrics["settings"]))
        return {"transformer.refit": False} | recorded

    @property
    def submission_header(self) -> tuple[str, str]:
        """Up to version 0.6 it was always Kaggle's for Quora."""
        first, second = self.metrics.get("submission_header", ("test_id", "is_duplicate"))
        return first, second

    def test_loss(self, model: str) -> float:
        """Without an AUC, an earlier release scored labels of one class."""
        tested = self.metrics["models"][model].get("test", {})
        return np.nan if tested.get("auc") is None else tested["log_loss"]

    @property
    def lacks(self) -> list[str]:
        return [part for part, file in OPTIONAL_PARTS.items() if not (self.folder / file).exists()]

    @property
    def leak_warnings(self) -> list[str]:
        return leak_warnings(Leaks.recorded_in(self.metrics), self.name)

    @property
    def folds(self) -> tuple[int, str]:
        """Their number and their kind."""
        metrics = self.metrics
        return metrics["settings"]["folds"], metrics.get("fold_grouping", "rows")

    def table(self, name: str, columns: list[str] | None = None) -> pd.DataFrame:
        try:
            return pd.read_parquet(self.folder / name, columns=columns)
        except (ValueError, OSError) as error:
            raise InputError(f"{self.folder / name}: damaged. Run {self.name} again.") from error

    def pairs(self) -> tuple[pd.DataFrame, pd.DataFrame] | None:
        """Return the training pairs' texts and slices, which runs of earlier releases lack."""
        texts = questions_file(self.metrics["inputs"]["train"]["digest"])
        if not all((self.folder / name).exists() for name in (texts, SLICES)):
            return None
        try:
            return self.table(texts), self.table(SLICES)
        except InputError:
            warn(f"{self.folder}: its questions are damaged, so they are not used.")
            return None

    def logits(self, name: str, model: str) -> Array:
        return np.asarray(logit(self.table(name, [model])[model].to_numpy()))


def all_runs(out: Path) -> list[PastRun]:
    """Return the runs in the `history/` of this folder, oldest first."""
    repair_if_idle(out)
    found = [_read_run(path.parent) for path in (out / "history").glob("*/metrics.json")]
    runs = [run for run in found if run and "time" in run.metrics]
    return sorted(runs, key=lambda run: str(run.metrics["time"]))


def find_run(out: Path, given: str | Path) -> PastRun:
    """Take a run's name in the `history/` of `out`, or any run's folder."""
    repair_if_idle(out)
    run = _read_run(out / "history" / given) or _read_run(Path(given))
    if run is None:
        latest = ", ".join(one.name for one in all_runs(out)[-10:]) or "none"
        raise InputError(
            f"{out}: no run is named {str(given)!r}, and there is no finished run in a folder of "
            f"that name. The latest are: {latest}."
        )
    # A run's own outputs lack some of what its folder in `history/` has.
    return _read_run(run.folder / "history" / run.name) or run


def _read_run(folder: Path) -> PastRun | None:
    try:
        metrics = json.loads(read_committed(folder, "metrics.json") or b"")
        is_ours = "text_stack" in metrics["stacks"] and "train" in metrics["inputs"]
    except (ValueError, KeyError, TypeError):
        return None  # someone else's, or spoiled
    is_in_history = folder.resolve().parent.name == "history"
    name = folder.resolve().name if is_in_history else metrics.get("name", folder.name)
    return PastRun(folder, metrics, name) if is_ours else None


def read_importance(
    folder: Path, chosen: str | None
) -> tuple[str, pd.DataFrame, pd.DataFrame | None]:
    """Return a stack's name, its families' importance and, if the run kept it, its features'."""
    while True:  # both files must be of one run, even if another run is replacing them
        stamp = commit_stamp(folder, "metrics.json")
        table = read_committed(folder, "importance.csv")
        run = _read_run(folder)
        if commit_stamp(folder, "metrics.json") == stamp:
            break
    if run is None:
        raise InputError(f"{folder}: no finished run here. Run first, or check --out.")
    name = f"{chosen}_stack" if chosen else run.best_stack
    if name not in run.metrics["stacks"]:
        raise InputError(f"{folder}: this run had no test pairs, and so no final stack.")
    stack = run.metrics["stacks"][name]
    if table is None:
        return name, pd.DataFrame(stack["families"]), None
    try:
        features = pd.read_csv(io.BytesIO(table), keep_default_na=False)
        features = features[features["stack"] == name]
    except (ValueError, KeyError) as error:
        raise InputError(f"{folder / 'importance.csv'}: damaged. Run again.") from error
    meanings = features["feature"].map(stack.get("meanings", {})).fillna("")
    return name, pd.DataFrame(stack["families"]), features.assign(meaning=meanings)


def model_of_run(out: Path, given: str | None) -> str | None:
    """If `--model` names a run, return the folder of that run's model. Else return it as it is."""
    repair_if_idle(out)
    if given is None:
        return None
    named = None if Path(given).name != given else _read_run(out / "history" / given)
    if given == STARTER or read_committed(Path(given), "model.json") is not None:
        if named:
            raise InputError(
                f"--model {given} could also mean the run in {named.folder}. To use that run, pass "
                "its folder. Otherwise rename that folder."
            )
        return given
    if not (_read_run(out / "history" / given) or _read_run(Path(given))):
        return given
    run = find_run(out, given)
    for folder in (run.folder / "model", Path(given) / "model", run.folder.parent.parent / "model"):
        stored = json.loads(read_committed(folder, "model.json") or b"{}")
        is_own = folder.parent in (run.folder, Path(given))
        scores = stored.get("scores", {}).get("text_stack", {})
        if stored and (
            is_own or scores.get("log_loss") == run.metrics["models"]["text_stack"]["log_loss"]
        ):
            return str(folder)
    remedy = f"Make it again with: qqp repeat {run.folder} --name NAME"
    raise InputError(f"{run.name} has no model, as only a named run keeps one. {remedy}")
