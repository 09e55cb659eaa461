"""The `compare` and `blend` verbs."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from rich import box
from rich.table import Table

from competition.errors import InputError
from competition.models.evaluation.metrics import log_loss, loss_change, probability
from competition.models.stacking.blend import held_out_blend, mixing_weights
from competition.runs.history import SHIFTS, PastRun, past_runs, require_same
from competition.runtime.files import require_output_file, text_output
from competition.runtime.terminal import inform, results
from competition.scoring.scores_file import write_scores
from competition.settings import flattened

SURE = 2  # standard errors
DESCRIBED = ("preset", "seed", "vectors", "fold_grouping", "encoder", "device")


def compare(out: Path, names: list[str]) -> None:
    if len(names) not in (0, 2):
        raise InputError("compare takes two runs' names, or none for the last two.")
    old, new = past_runs(out, names)
    before, after = _described(old), _described(new)
    table = Table("differs", old.name, new.name, box=box.SIMPLE_HEAD)
    for key in before | after:
        if before.get(key) != after.get(key):
            table.add_row(key, str(before.get(key, "")), str(after.get(key, "")))
    results.print(table if table.rows else "Nothing differs in the settings, inputs or code.")

    labels = old.table("oof.parquet")["is_duplicate"].to_numpy()
    table = Table("CV log loss", old.name, new.name, "change", box=box.SIMPLE_HEAD)
    for model in [name for name in old.metrics["models"] if name in new.metrics["models"]]:
        logits = [run.logits("oof.parquet", model) for run in (old, new)]
        change, error = loss_change(labels, *logits)
        losses = (f"{log_loss(labels, one):.5f}" for one in logits)
        table.add_row(model, *losses, f"{change:+.5f} ± {error:.5f}")
    results.print(table)
    print(f"By {model}, {new.name} is {_verdict(change, error)} {old.name}.")
    if before["fold_grouping"] != after["fold_grouping"]:
        print("Their folds are grouped differently, which changes the loss by itself.")


def _described(run: PastRun) -> dict[str, object]:
    metrics = run.metrics
    described = flattened(metrics["settings"]) | {key: metrics.get(key) for key in DESCRIBED}
    extra = metrics["inputs"]["extra"]
    return described | {
        "--extra": f"{', '.join(extra['columns'])} ({extra['digest'][:6]})"
        if extra["columns"]
        else "",
        "words and vectors": metrics["inputs"]["lexicon"]["digest"][:6],
        "pretrained weights": metrics["inputs"].get("pretrained", "")[:6],
        "test pairs": (metrics["inputs"]["test"] or {}).get("digest", "")[:6],
        "test rate": (metrics["prior"] or {}).get("test_rate"),
        "code": metrics["versions"]["code"][:6],
    }


def _verdict(change: float, error: float) -> str:
    if abs(change) <= SURE * error:
        return "not clearly better or worse than"
    return "better than" if change < 0 else "worse than"


def blend(out: Path, names: list[str], output: Path) -> None:
    require_output_file(output, ".csv")
    runs = past_runs(out, list(dict.fromkeys(names)))
    for run in runs:
        if not run.metrics["inputs"]["test"]:
            raise InputError(f"{run.name} had no test pairs, so it has nothing to blend.")
    require_same(runs, "test")
    rows = runs[0].table("oof.parquet")
    labels = rows["is_duplicate"].to_numpy()
    logits, tested = (
        np.column_stack([run.logits(name, run.best_stack) for run in runs])
        for name in ("oof.parquet", "test_predictions.parquet")
    )
    weights, blended = (
        mixing_weights(logits, labels),
        held_out_blend(logits, labels, rows["fold"].to_numpy()),
    )
    losses = [log_loss(labels, one) for one in logits.T]

    ids = runs[0].table("test_predictions.parquet")["test_id"]
    shifts = np.load(runs[0].folder / SHIFTS)  # the kept predictions are from before the prior
    with text_output(output) as file:
        write_scores(file, [(pa.array(ids), probability(tested @ weights + shifts))])

    table = Table("run", "weight", "CV log loss", box=box.SIMPLE_HEAD)
    for run, weight, loss in zip(runs, weights, losses, strict=True):
        table.add_row(run.name, f"{weight:.3f}", f"{loss:.5f}")
    table.add_row("blend", "", f"{log_loss(labels, blended):.5f}")
    results.print(table)
    best = int(np.argmin(losses))
    change, error = loss_change(labels, logits[:, best], blended)
    print(f"The blend is {_verdict(change, error)} {runs[best].name}: {change:+.5f} ± {error:.5f}.")
    inform(f"As in {runs[0].name}: {runs[0].metrics['prior']['reason']}")
    inform(f"Wrote {output}.")
