"""`blend`: mixes runs, and models from elsewhere, into one submission."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from competition.errors import InputError
from competition.experiments.own_members import Member, fault, read_members, remark
from competition.experiments.yardstick import fold_difference
from competition.models.evaluation.change import Change
from competition.models.evaluation.members import Reference
from competition.models.evaluation.metrics import log_loss, probability
from competition.models.stacking.blend import held_out_blend, mixing_weights
from competition.options import DEFAULT_OUT
from competition.outputs.history import SHIFTS, PastRun, find_run
from competition.reading.extra import in_twos
from competition.runtime.files import require_output_file, text_output
from competition.serving.scores_file import write_scores

OF_TRAINING, OF_TEST = "oof.parquet", "test_predictions.parquet"
ALL_THE_WEIGHT = 0.9995


def blend(
    names: Iterable[str | PathLike[str]],
    *,
    output: str | PathLike[str] | None = None,
    extra: Sequence[Any] | None = None,
    trust_extra: bool = False,
    out: str | PathLike[str] = DEFAULT_OUT,
) -> pd.DataFrame:
    """Mix the logits of runs, and of your own models, by the weights with the least loss.

    Args:
        names: The runs' names or folders.
        output: A CSV file to write the submission to.
        extra: Your own model: a table of its out-of-fold probabilities and one of its test
            probabilities, or a list of such tuples.
        trust_extra: Go on even if those tables look broken.
        out: The runs' folder, in which names are looked up.

    Returns:
        Each member's weight and loss, and then the blend's. The table's `attrs` hold the `verdict`
        and any `notes`.

    Example:
        >>> blend(["base", "tuned"], extra=("my_oof.csv", "my_test.csv"), output="blend.csv")
    """
    own_tables = in_twos(extra)
    if output is not None:
        files = [Path(one) for two in own_tables for one in two if isinstance(one, str | PathLike)]
        require_output_file(Path(output), ".csv", *files)
    given = [names] if isinstance(names, str | PathLike) else dict.fromkeys(names)
    runs = [find_run(Path(out), Path(name)) for name in given]
    if not runs or len(runs) + len(own_tables) < 2:
        raise InputError("blend needs two runs, or one run and --extra.")
    _require_same_rows(runs)

    # Read the members, and check the user's own against the runs.
    rows = runs[0].table(OF_TRAINING)
    labels = rows["is_duplicate"].to_numpy()
    test_ids = pa.array(runs[0].table(OF_TEST, ["test_id"])["test_id"])
    shifts = np.load(runs[0].folder / SHIFTS)  # the members are from before the prior
    ours = [_member(run, run.best_stack) for run in runs]
    own = [
        member
        for number, tables in enumerate(own_tables, 1)
        for member in read_members(tables, number, pa.array(rows["id"]), labels, test_ids)
    ]
    reference = Reference(labels, *ours[0].logits)
    by_text = Reference(labels, *_member(runs[0], "text_stack").logits)
    best_run = min(ours, key=lambda run: log_loss(labels, run.logits[0]))
    shift = np.mean(shifts)
    faults = [found for one in own if (found := fault(one, best_run, labels, by_text, shift))]
    if faults and not trust_extra:
        raise InputError(f"{faults[0]} To blend it as it is, pass --trust-extra.")

    # Fit the weights, and write the submission.
    members = ours + own
    logits, test_logits = map(np.column_stack, zip(*(one.logits for one in members), strict=True))
    weights = mixing_weights(logits, labels)
    blended = held_out_blend(logits, labels, rows["fold"].to_numpy())
    if output is not None:
        with text_output(Path(output)) as file:
            mixed = probability(test_logits @ weights + shifts)
            write_scores(file, [(test_ids, mixed)], runs[0].submission_header)

    # Judge the blend, unless something has misled its weights.
    losses = [log_loss(labels, column) for column in logits.T]
    table = pd.DataFrame(
        {"weight": [*weights, np.nan], "log_loss": [*losses, log_loss(labels, blended)]},
        pd.Index([*(member.name for member in members), "blend"], name="member"),
    )
    doubts = _doubts_about_runs(runs) + faults
    best = int(np.argmin(losses))
    change = Change.between(logits[:, best], blended, labels)
    verdict = f"The blend is {change.verdict} {members[best].name}: {change}."
    if doubts:
        verdict = "No verdict, as the blend's loss cannot be trusted."
    elif weights.max() > ALL_THE_WEIGHT:
        verdict = f"{members[weights.argmax()].name} takes all the weight, so it is the blend."
    notes = doubts + [found for one in own if (found := remark(one, reference, shift))]
    if shifts.any():
        notes.append(f"As in {runs[0].name}: {runs[0].metrics['prior']['reason']}")
    table.attrs = {"verdict": verdict, "notes": notes}
    return table


def _require_same_rows(runs: list[PastRun]) -> None:
    first = runs[0]
    for run in runs:
        if not run.metrics["inputs"]["test"]:
            raise InputError(f"{run.name} had no test pairs, so it has nothing to blend.")
        if run.metrics["inputs"]["train"] != first.metrics["inputs"]["train"]:
            raise InputError(
                f"{first.name} and {run.name} have different training rows, so the weights would "
                "be biased. Give both the same training file, and add other pairs with "
                "--train-only."
            )
        if run.metrics["inputs"]["test"] != first.metrics["inputs"]["test"]:
            raise InputError(
                f"{first.name} and {run.name} have different test rows, so their predictions do "
                "not line up."
            )


def _member(run: PastRun, model: str) -> Member:
    trained, tested = (
        run.table(name, [model])[model].to_numpy() for name in (OF_TRAINING, OF_TEST)
    )
    return Member(run.name, trained, tested)


def _doubts_about_runs(runs: list[PastRun]) -> list[str]:
    doubts = [warning for run in runs for warning in run.leak_warnings]
    for run in runs[1:]:
        if difference := fold_difference(runs[0], run):
            doubts.append(f"The weights are biased, as {difference}")
    return doubts
