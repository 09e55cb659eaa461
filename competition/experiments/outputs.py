"""Writes a run's outputs. The earlier ones stay until all the new ones are complete."""

import json
import shutil
import uuid
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from competition.experiments.analysis import mistakes
from competition.experiments.keeping import copy_model, keep_run, require_new_name
from competition.experiments.metrics import run_metrics
from competition.experiments.outcome import Outcome
from competition.experiments.report.page import render_report
from competition.experiments.run_log import extend_log, is_run_log
from competition.models.evaluation.metrics import probability
from competition.runtime.compute import Compute
from competition.runtime.files import (
    as_spreadsheet_text,
    file_digest,
    require_writable,
    text_output,
)
from competition.runtime.folders import Written, read_committed, replacing, require_free
from competition.runtime.log import inform
from competition.serving.choice import stored_origin
from competition.serving.manifest import (
    parsed_json,
    replaceable_files,
    within,
    write_files,
)
from competition.serving.scores_file import typed_ids, write_scores

OF_EVERY_RUN = ["metrics.json", "oof.parquet", "importance.csv", "report.html"]
MISTAKES = "mistakes.csv"
OF_A_SUBMISSION = ["submission.csv", "test_predictions.parquet"]


def require_room(out: Path, name: str | None, with_submission: bool) -> None:
    """Refuse now, and not after the training, if someone else's file is in the way."""
    if name is not None:
        require_new_name(out, name)
    if (out / "history").is_dir():
        require_writable(out / "history")
    kept = f"history/{name or uuid.uuid4()}/metrics.json"
    names = [MISTAKES, *OF_EVERY_RUN, "runs.csv", kept]
    if with_submission:
        names += OF_A_SUBMISSION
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


def write_outputs(outcome: Outcome, out: Path, name: str | None, compute: Compute) -> None:
    now = datetime.now(UTC)
    stamp = f"{now:%Y%m%d-%H%M%S-%f}-{outcome.inputs.recipe.preset}"
    submission_path = f"history/{name}/submission.csv" if name else f"history/{stamp}.csv"
    name = name or stamp
    with replacing(out, _written_earlier(out)) as draft:
        with compute.stage("outputs"):
            _write_tables(outcome, draft)
            write_files(outcome.model("cpu").to_files(), draft / "model", earlier=out / "model")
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
    copy_model(out / "model", draft / kept, list(names))
    inform(f"The earlier model learned from other data, so it is kept in {out / kept}.")


def _write_tables(outcome: Outcome, folder: Path) -> None:
    submission = outcome.submission
    outcome.out_of_fold_table.to_parquet(folder / "oof.parquet", index=False)
    importance = outcome.importance.round(6)
    importance["feature"] = importance["feature"].map(as_spreadsheet_text)
    importance.to_csv(folder / "importance.csv", index=False, lineterminator="\n")
    wrong = mistakes(outcome).round(6)
    for side in ("id", "question1", "question2", "contradicts"):
        wrong[side] = wrong[side].map(as_spreadsheet_text)
    wrong.to_csv(folder / MISTAKES, index=False, lineterminator="\n")
    if submission:
        with text_output(folder / "submission.csv") as file:
            write_scores(file, [(submission.test.ids, submission.probabilities)])
        ids = {"test_id": typed_ids(submission.test.ids)}
        chances = {name: probability(logits) for name, logits in submission.logits.items()}
        pq.write_table(pa.table(ids | chances), folder / "test_predictions.parquet")
