"""`runs.csv`: a line for each run."""

import csv
from datetime import datetime
from pathlib import Path

from competition.report.outcome import Outcome


def is_run_log(path: Path) -> bool:
    return path.is_file() and b"changed_settings" in path.read_bytes()


def extend_log(old: Path, new: Path, outcome: Outcome, time: datetime, submission: str) -> None:
    inputs, recipe = outcome.inputs, outcome.inputs.recipe
    losses = {name: round(scores["log_loss"], 5) for name, scores in outcome.scores.items()}
    changed = recipe.changed_settings
    line = {
        "time": time.isoformat(timespec="seconds"),
        "data": "sample" if inputs.is_sample else f"{len(inputs.train)} pairs",
        "preset": recipe.preset,
        "seed": recipe.seed,
        "changed_settings": "; ".join(f"{key}={value}" for key, value in changed.items()),
        "test_prior": outcome.submission and outcome.submission.correction.test_rate,
        "text_stack": losses.pop("text_stack"),
        "final_stack": losses.pop("final_stack", None),
        "base_models": "; ".join(f"{name}={loss}" for name, loss in losses.items()),
        "submission": submission,
    }
    # The earlier lines are copied as bytes, so a user's own notes in them survive.
    earlier = old.read_bytes().rstrip() if old.exists() else b""
    new.write_bytes((earlier or ",".join(line).encode()) + b"\n")
    with new.open("a", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerow(line.values())
