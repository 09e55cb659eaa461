"""`runs.csv`: a line for each run."""

import csv
from datetime import datetime
from pathlib import Path

from competition.outputs.outcome import Outcome
from competition.runtime.files import as_spreadsheet_text


def is_run_log(path: Path) -> bool:
    return path.is_file() and b"changed_settings" in path.read_bytes()


def extend_log(
    old: Path, new: Path, outcome: Outcome, name: str, time: datetime, submission: str
) -> None:
    inputs = outcome.inputs
    recipe = outcome.inputs.recipe
    losses = {model: round(one["log_loss"], 5) for model, one in outcome.scores.items()}
    tested = {
        model: round(one["test"]["log_loss"], 5)
        for model, one in outcome.scores.items()
        if "test" in one
    }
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
        "base_models": "; ".join(f"{model}={loss}" for model, loss in losses.items()),
        "submission": submission,
        "name": name,
        "extra": as_spreadsheet_text("; ".join(inputs.extra.train)),
        "test_text_stack": tested.get("text_stack"),
        "test_final_stack": tested.get("final_stack"),
    }
    # The earlier lines are copied as bytes, so a user's own notes and columns survive.
    lines = old.read_bytes().rstrip().splitlines() if old.exists() else [",".join(line).encode()]
    place = next(number for number, one in enumerate(lines) if b"changed_settings" in one)
    header = lines[place].decode("utf-8-sig", "replace")
    separator = max(",;\t", key=header.count)
    columns = next(csv.reader([header], delimiter=separator))
    added = [column for column in line if column not in columns]
    lines[place] += "".join(separator + column for column in added).encode()
    new.write_bytes(b"\n".join([*lines, b""]))
    with new.open("a", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=separator, lineterminator="\n")
        writer.writerow(map(line.get, columns + added))
