"""`runs`: ranks the runs in `history/`."""

from itertools import compress
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from competition.errors import InputError
from competition.experiments.comparison import DESCRIBED, differences
from competition.experiments.yardstick import described_folds
from competition.models.evaluation.metrics import loss_change
from competition.options import DEFAULT_OUT
from competition.outputs.history import PastRun, all_runs
from competition.runtime.log import warn


def runs(*, out: str | PathLike[str] = DEFAULT_OUT) -> pd.DataFrame:
    """Rank the runs by their last stack's cross-validated loss.

    Args:
        out: The runs' folder.

    Returns:
        A row for each run. Runs are comparable, and share a `group`, if they have the same training
        and test pairs and the same number and kind of folds. `differs` says what sets a group
        apart. The latest run's group comes first, and within a group the best run. A flagged run
        has a `likely_leak` and no `rank`. `test_log_loss` is shown, and never ranked by.

    Example:
        >>> board = runs().set_index("name")
        >>> rivals = board[board["group"] == board.loc["base", "group"]]
        >>> rivals.loc[rivals["rank"] == 1, "folder"].item()
    """
    groups: dict[tuple[str, ...], list[PastRun]] = {}
    for run in all_runs(Path(out))[::-1]:
        groups.setdefault(_yardstick(run), []).insert(0, run)
    if not groups:
        raise InputError(f"{out}: there are no runs in its history/. Run first, or check --out.")
    varies = [len(set(values)) > 1 for values in zip(*groups, strict=True)]
    rows = [
        {"group": number} | row | {"differs": ", ".join(compress(yardstick, varies))}
        for number, (yardstick, group) in enumerate(groups.items(), 1)
        for row in _ranked(group)
    ]
    return pd.DataFrame(rows).astype({"rank": "Int64"})


def _yardstick(run: PastRun) -> tuple[str, ...]:
    train, test = (run.metrics["inputs"][role] for role in ("train", "test"))
    return (
        described_folds(run),
        f"training rows {train['digest'][:8]}",
        f"test pairs {test['digest'][:8]}" if test else "no test pairs",
    )


def _ranked(group: list[PastRun]) -> list[dict[str, Any]]:
    """`group` has the oldest run first."""

    def loss(run: PastRun) -> float:
        return float(run.metrics["models"][run.best_stack]["log_loss"])

    leaks = {run.name: " ".join(run.leak_warnings) for run in group}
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
                "test_log_loss": run.test_loss(run.best_stack),
                "test_pairs": run.metrics.get("scored_test_pairs"),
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
        chosen = {
            *run.metrics.get("changed_settings", ()),
            *DESCRIBED,
            "--extra",
            "--train-only",
            "code",
        }
        changed = {name: value for name, value in changed.items() if name in chosen}
    return "; ".join(f"{name}={value}" for name, value in changed.items()) or "nothing"
