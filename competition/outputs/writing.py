"""Writes a run's outputs. The earlier ones stay until all the new ones are complete."""

import json
import shutil
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from competition.models.evaluation.metrics import probability
from competition.outputs.analysis import mistakes
from competition.outputs.keeping import copy_model, keep_run
from competition.outputs.metrics import run_metrics
from competition.outputs.outcome import Outcome
from competition.outputs.report.page import render_report
from competition.outputs.room import MISTAKES, SHAP, UNFINISHED, replaceable_outputs
from competition.outputs.run_log import extend_log
from competition.runtime.compute import Compute
from competition.runtime.files import (
    as_spreadsheet_text,
    file_digest,
    text_output,
)
from competition.runtime.folders import files_in, read_committed, replacing
from competition.runtime.log import inform
from competition.serving.choice import stored_origin
from competition.serving.manifest import (
    parsed_json,
    replaceable_files,
    write_files,
)
from competition.serving.scores_file import typed_ids, write_scores


def write_outputs(outcome: Outcome, compute: Compute) -> None:
    out, name = outcome.inputs.options.out, outcome.inputs.options.name
    now = datetime.now(UTC)
    stamp = f"{now:%Y%m%d-%H%M%S-%f}-{outcome.inputs.recipe.preset}"
    submission_path = f"history/{name}/submission.csv" if name else f"history/{stamp}.csv"
    name = name or stamp
    with replacing(out, replaceable_outputs(outcome.inputs)) as draft:
        with compute.stage("outputs"):
            _write_tables(outcome, draft)
            write_files(outcome.model("cpu").to_files(), draft / "model")
        metrics: dict[str, Any] = {"name": name, "time": now.isoformat()}
        metrics |= run_metrics(outcome, compute)
        page = render_report(outcome, metrics, out)
        (draft / "report.html").write_text(page, "utf-8")
        files = {path.name: file_digest(path) for path in sorted(draft.iterdir()) if path.is_file()}
        text = json.dumps(metrics | {"files": files}, indent=2)
        (draft / "metrics.json").write_text(text, "utf-8")

        keep_run(outcome, metrics, draft, out)
        kept = submission_path if outcome.submission else ""
        if kept:
            shutil.copyfile(draft / "submission.csv", draft / kept)
        extend_log(out / "runs.csv", draft / "runs.csv", outcome, name, now, kept)
        _keep_model_of_other_data(out, draft, metrics["inputs"]["train"]["digest"], stamp)
        own = draft / "history" / name
        (own / UNFINISHED).write_text("\n".join(files_in(own)), "utf-8")
    (out / "history" / name / UNFINISHED).unlink()


def _keep_model_of_other_data(out: Path, draft: Path, training_rows: str, stamp: str) -> None:
    """Copy the earlier model into `history/`, unless the same rows or the sample trained it."""
    names = replaceable_files(out / "model", "model")
    origin = stored_origin(out)
    run = parsed_json(read_committed(out, "metrics.json"))
    if not names or origin["data"] == "sample" or origin["rows"] == training_rows:
        return
    # Someone may have saved another model over that run's.
    is_the_runs = "name" in run and origin["rows"] in ("", run["inputs"]["train"]["digest"])
    kept = Path("history", run["name"] if is_the_runs else f"before-{stamp}", "model")
    if is_the_runs and read_committed(out / kept, "model.json") == read_committed(
        out / "model", "model.json"
    ):
        return  # a named run has kept it already
    if (out / kept).exists() or ".." in kept.parts or kept.is_absolute():
        kept = Path("history", f"before-{stamp}", "model")
    copy_model(out / "model", draft / kept, list(names), out)
    inform(f"The earlier model learned from other data, so it is kept in {out / kept}.")


def _write_tables(outcome: Outcome, folder: Path) -> None:
    submission = outcome.submission
    outcome.out_of_fold_table.to_parquet(folder / "oof.parquet", index=False)
    importance = outcome.importance.round(6)
    importance["feature"] = importance["feature"].map(as_spreadsheet_text)
    importance.to_csv(folder / "importance.csv", index=False, lineterminator="\n")
    pq.write_table(outcome.shap_table, folder / SHAP)
    wrong = mistakes(outcome).round(6)
    for side in ("id", "question1", "question2", "contradicts"):
        wrong[side] = wrong[side].map(as_spreadsheet_text)
    wrong.to_csv(folder / MISTAKES, index=False, lineterminator="\n")
    if submission:
        with text_output(folder / "submission.csv") as file:
            scores = [(submission.test.ids, submission.probabilities)]
            write_scores(file, scores, outcome.inputs.submission_header)
        ids = {"test_id": typed_ids(submission.test.ids)}
        chances = {name: probability(logits) for name, logits in submission.logits.items()}
        pq.write_table(pa.table(ids | chances), folder / "test_predictions.parquet")
