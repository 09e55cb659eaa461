"""`runs`: ranks the runs in `history/`."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from competition.errors import InputError
from competition.experiments.comparison import DESCRIBED, differences
from competition.experiments.history import PastRun, all_runs
from competition.experiments.leaks import leak_warnings
from competition.models.evaluation.metrics import loss_change
from competition.options import DEFAULT_OUT
from competition.runtime.log import warn


def runs(*, out: str | PathLike[str] = DEFAULT_OUT) -> pd.DataFrame:
    """Rank the runs by their last stack's cross-validated loss, with the best first.

    Runs are comparable, and share a `group`, if they have the same training and test pairs and
    the same kind of folds. The latest run's group comes first. A likely leak has no rank.
    """
    groups: dict[object, list[PastRun]] = {}
    for run in all_runs(Path(out))[::-1]:
        inputs = run.metrics["inputs"]
        key = str(inputs["train"]), str(inputs["test"]), run.metrics.get("fold_grouping")
        groups.setdefault(key, []).insert(0, run)
    if not groups:
        raise InputError(f"{out}: there are no runs in its history/. Run first, or check --out.")
    rows = [
        {"group": number} | row
        for number, group in enumerate(groups.values(), 1)
        for row in _ranked(group)
    ]
    return pd.DataFrame(rows).astype({"rank": "Int64"})


def _ranked(group: list[PastRun]) -> list[dict[str, Any]]:
    """`group` has the oldest run first."""

    def loss(run: PastRun) -> float:
        return float(run.metrics["models"][run.best_stack]["log_loss"])

    leaks = {run.name: " ".join(leak_warnings(run.metrics, run.name)) for run in group}
    ranked = sorted(group, key=lambda run: (bool(leaks[run.name]), loss(run)))
    rows = []
    for rank, run in enumerate(ranked, 1):
        difference, error = _paired_difference(ranked[0], run)
        rows.append(
            {
                "rank": None if leaks[run.name] else rank,
                "name": run.name,
                "log_loss": loss(run),
                "difference": difference,
                "error": error,
                "changed": _changes(group[0], run),
                "minutes": sum(one["seconds"] for one in run.metrics["stages"].values()) / 60,
                "likely_leak": leaks[run.name],
                "lacks": ", ".join(run.lacks),
                "model": run.best_stack,
                "pairs": run.metrics["inputs"]["train"]["rows"],
                "folder": str(run.folder),
            }
        )
    return rows


def _paired_difference(best: PastRun, run: PastRun) -> tuple[float, float]:
    try:
        labels = run.table("oof.parquet", ["is_duplicate"])["is_duplicate"].to_numpy()
        return loss_change(
            labels, *(one.logits("oof.parquet", one.best_stack) for one in (best, run))
        )
    except InputError as error:  # one damaged run must not hide the others
        warn(str(error))
        return np.nan, np.nan


def _changes(first: PastRun, run: PastRun) -> str:
    """Say how a run differs from the first of its group."""
    if run is first:
        return f"the first run, with preset {run.metrics['preset']}"
    changed = {name: new for name, (_, new) in differences(first, run).items()}
    if "preset" in changed:  # leave out the many settings that follow from it
        chosen = {*run.metrics.get("changed_settings", ()), *DESCRIBED, "--extra", "code"}
        changed = {name: value for name, value in changed.items() if name in chosen}
    return "; ".join(f"{name}={value}" for name, value in changed.items()) or "nothing"
