"""Writes a run's outputs. The earlier ones stay until all the new ones are complete."""

import csv
import json
import platform
import shutil
from contextlib import suppress
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from competition.digests import PACKAGES, code_digest, digest
from competition.files import as_spreadsheet_text, move_into_place
from competition.outcome import Outcome
from competition.report.page import render_report
from competition.run import SAMPLE
from competition.serving.model_files import save_model
from competition.submission import typed_ids, write_submission
from features.arrays import Array
from models.metrics import probability

LIBRARIES = (
    "numpy",
    "numba",
    "pyarrow",
    "rapidfuzz",
    "scikit-learn",
    "torch",
    "lightgbm",
    "xgboost",
)


def write_outputs(outcome: Outcome) -> None:
    run, out = outcome.run, outcome.run.options.out
    draft = out / ".partial"  # one name will do, as this run holds the folder's lock
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    try:
        with run.stopwatch.stage("outputs"):
            write_submission(
                draft / "submission.csv", [(run.test.ids, probability(outcome.submitted_logits))]
            )
            known = {
                "id": typed_ids(run.train.ids),
                "fold": outcome.folds,
                "is_duplicate": run.train.labels,
            }
            _write_predictions(draft / "oof.parquet", known, outcome.out_of_fold)
            ids = {"test_id": typed_ids(run.test.ids)}
            _write_predictions(draft / "test_predictions.parquet", ids, outcome.test_logits)
            _importance(outcome).to_csv(draft / "importance.csv", index=False, lineterminator="\n")
            save_model(draft / "model", outcome.scorer, outcome.stacks["text_stack"].stack)
        metrics = _metrics(outcome)
        (draft / "metrics.json").write_text(json.dumps(metrics, indent=2), "utf-8")
        (draft / "report.html").write_text(render_report(outcome, metrics), "utf-8")

        started = datetime.now(UTC)
        kept = f"{started:%Y%m%d-%H%M%S-%f}-{run.preset}.csv"
        shutil.copyfile(draft / "submission.csv", draft / kept)
        _extend_log(out / "runs.csv", draft / "runs.csv", outcome, started, f"history/{kept}")
        (out / "history").mkdir(exist_ok=True)
        (draft / kept).replace(out / "history" / kept)
        for path in sorted(draft.iterdir()):
            move_into_place(path, out / path.name)
    except OSError as error:
        error.filename = error.filename or str(out)
        raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _write_predictions(path: Path, columns: dict[str, Any], logits: dict[str, Array]) -> None:
    pq.write_table(
        pa.table(columns | {name: probability(one) for name, one in logits.items()}), path
    )


def _importance(outcome: Outcome) -> pd.DataFrame:
    table = pd.concat(result.features.assign(stack=name) for name, result in outcome.stacks.items())
    table["feature"] = table["feature"].map(as_spreadsheet_text)
    return table[["stack", "feature", "family", "gain", "shap"]].round(6)


def _metrics(outcome: Outcome) -> dict[str, Any]:
    run, train, test = outcome.run, outcome.run.train, outcome.run.test
    versions = {"python": platform.python_version(), "code": code_digest(*PACKAGES)}
    for library in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):  # some have builds under other names
            versions[library] = metadata.version(library)
    return {
        "sample": run.options.data == SAMPLE,
        "models": outcome.scores,
        "stacks": {
            name: {
                "weights": result.stack.weights,
                "booster_log_losses": result.booster_losses,
                "families": result.families.to_dict("records"),
            }
            for name, result in outcome.stacks.items()
        },
        "prior": {
            "training_rate": float(train.labels.mean()),
            "test_rate": outcome.correction.test_rate,
            "mean_shift": float(np.mean(outcome.correction.shifts)),
            "reason": outcome.correction.reason,
        },
        "stages": {name: lap._asdict() for name, lap in run.stopwatch.laps.items()},
        "preset": run.preset,
        "seed": run.options.seed,
        "device": run.machine.device,
        "threads": run.machine.threads,
        "vectors": outcome.training.vectors_origin,
        "fold_grouping": outcome.training.fold_grouping,
        "settings": run.settings.model_dump(),
        "versions": versions,
        "inputs": {
            "train": {"rows": len(train), "digest": digest(vars(train))},
            "test": {"rows": len(test), "digest": digest(test.ids, test.question1, test.question2)},
            "lexicon": {"digest": digest(outcome.training.lexicon.arrays)},
            "extra": {"columns": run.extra.names, "digest": digest(run.extra)},
        },
    }


def _extend_log(old: Path, new: Path, outcome: Outcome, time: datetime, submission: str) -> None:
    run = outcome.run
    losses = {name: round(scores["log_loss"], 5) for name, scores in outcome.scores.items()}
    line = {
        "time": time.isoformat(timespec="seconds"),
        "data": "sample" if run.options.data == SAMPLE else f"{len(run.train)} pairs",
        "preset": run.preset,
        "seed": run.options.seed,
        "changed_settings": "; ".join(f"{key}={new}" for key, new in run.changed_settings.items()),
        "test_prior": outcome.correction.test_rate,
        "text_stack": losses.pop("text_stack"),
        "final_stack": losses.pop("final_stack"),
        "base_models": "; ".join(f"{name}={loss}" for name, loss in losses.items()),
        "submission": submission,
    }
    # The earlier lines are copied as bytes, so a user's own notes in them survive.
    earlier = old.read_bytes().rstrip() if old.exists() else b""
    new.write_bytes((earlier or ",".join(line).encode()) + b"\n")
    with new.open("a", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerow(line.values())
