"""Writes a run's outputs. The earlier ones stay until all the new ones are complete."""

import json
import shutil
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from competition.features.arrays import Array
from competition.models.metrics import probability
from competition.report.analysis import mistakes
from competition.report.history import keep_run, require_new_name
from competition.report.metrics import run_metrics
from competition.report.outcome import Outcome
from competition.report.page import render_report
from competition.report.run_log import extend_log, is_run_log
from competition.runtime.files import as_spreadsheet_text, text_output
from competition.runtime.folders import Written, digests_in, drafting, publish, require_free
from competition.runtime.services import Services
from competition.serving.manifest import replaceable_files, within
from competition.serving.scores_file import typed_ids, write_scores
from competition.tuning.history import read_histories

OF_EVERY_RUN = ["metrics.json", "oof.parquet", "importance.csv", "report.html"]
MISTAKES, MISTAKES_KEPT = "mistakes.csv", 250  # of each label
OF_A_SUBMISSION = ["submission.csv", "test_predictions.parquet"]


def require_room(out: Path, name: str | None, with_submission: bool) -> None:
    """Refuse now, and not after the training, if someone else's file is in the way."""
    if name is not None:
        require_new_name(out, name)
    names = [MISTAKES, *OF_EVERY_RUN, *OF_A_SUBMISSION * with_submission, "runs.csv", "history/run"]
    require_free(out, names, _written_earlier(out))


def _written_earlier(out: Path) -> Written:
    written = within("model", replaceable_files(out / "model", "model"))
    written |= {"runs.csv": None} if is_run_log(out / "runs.csv") else {}
    try:
        metrics = json.loads((out / "metrics.json").read_bytes())
        ours = "code" in metrics["versions"] and "text_stack" in metrics["stacks"]
    except (OSError, ValueError, KeyError, TypeError):
        ours = False
    if ours:
        names = [*OF_EVERY_RUN, *OF_A_SUBMISSION]
        files = metrics.get("files", dict.fromkeys(names))  # version 0.1 kept no digests
        written |= {name: files[name] for name in [MISTAKES, *names] if name in files} | {
            "metrics.json": None
        }
    return written


def write_outputs(outcome: Outcome, out: Path, name: str | None, services: Services) -> None:
    now = datetime.now(UTC)
    stamp = f"{now:%Y%m%d-%H%M%S-%f}-{outcome.inputs.recipe.preset}"
    name = name or stamp
    with drafting(out) as draft:
        with services.stopwatch.stage("outputs"):
            _write_tables(outcome, draft)
            outcome.text.model("cpu").save(draft / "model")
        metrics = {"name": name, "time": now.isoformat()} | run_metrics(outcome, services)
        page = render_report(outcome, metrics, read_histories(out))
        (draft / "report.html").write_text(page, "utf-8")
        files = {path: one for path, one in digests_in(draft).items() if "/" not in path}
        text = json.dumps(metrics | {"files": files}, indent=2)
        (draft / "metrics.json").write_text(text, "utf-8")

        keep_run(draft, name, outcome.submission.correction.shifts if outcome.submission else None)
        kept = f"history/{stamp}.csv" if outcome.submission else ""
        if kept:
            shutil.copyfile(draft / "submission.csv", draft / kept)
        extend_log(out / "runs.csv", draft / "runs.csv", outcome, name, now, kept)
        publish(draft, out, _written_earlier(out), record="metrics.json")


def _write_tables(outcome: Outcome, folder: Path) -> None:
    train, submission = outcome.inputs.train, outcome.submission
    known = {"id": typed_ids(train.ids), "fold": outcome.text.folds, "is_duplicate": train.labels}
    _write_predictions(folder / "oof.parquet", known, outcome.out_of_fold)
    _importance(outcome).to_csv(folder / "importance.csv", index=False, lineterminator="\n")
    wrong = mistakes(outcome, MISTAKES_KEPT).round(6)
    for side in ("question1", "question2"):
        wrong[side] = wrong[side].map(as_spreadsheet_text)
    wrong.to_csv(folder / MISTAKES, index=False, lineterminator="\n")
    if submission:
        with text_output(folder / "submission.csv") as file:
            write_scores(file, [(submission.test.ids, submission.probabilities)])
        ids = {"test_id": typed_ids(submission.test.ids)}
        _write_predictions(folder / "test_predictions.parquet", ids, submission.logits)


def _write_predictions(path: Path, columns: dict[str, Any], logits: dict[str, Array]) -> None:
    pq.write_table(
        pa.table(columns | {name: probability(one) for name, one in logits.items()}), path
    )


def _importance(outcome: Outcome) -> pd.DataFrame:
    table = pd.concat(result.features.assign(stack=name) for name, result in outcome.stacks.items())
    table["feature"] = table["feature"].map(as_spreadsheet_text)
    return table[["stack", "feature", "family", "gain", "shap"]].round(6)
