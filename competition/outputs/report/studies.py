"""Reads the tables of trials that `tune` leaves in a run's folder."""

from pathlib import Path

import pandas as pd


def read_histories(out: Path) -> dict[str, pd.DataFrame]:
    """Each study's, by name. A table that someone has spoiled must not fail a run."""
    histories = {}
    for path in sorted((out / "tuning").glob("*.csv")):
        try:
            types = {"trial": int, "state": str, "log_loss": float}
            histories[path.stem] = pd.read_csv(path, usecols=list(types)).astype(types)
        except ValueError:
            continue
    return histories
