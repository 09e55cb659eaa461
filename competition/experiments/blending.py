"""`blend`: mixes runs, and models from elsewhere, into one submission."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import logit

from competition.errors import InputError
from competition.experiments.comparison import Change
from competition.experiments.history import SHIFTS, PastRun, find_run, require_same
from competition.experiments.leaks import leak_warning, leak_warnings
from competition.kaggle.drift import column_drift, likely_leaks
from competition.models.evaluation.metrics import CLIP, log_loss, probability
from competition.models.interface import Array, Columns
from competition.models.stacking.blend import held_out_blend, mixing_weights
from competition.options import DEFAULT_OUT
from competition.reading.extra import columns_by_id, in_twos
from competition.reading.layout import Reading
from competition.reading.questions import table_source
from competition.runtime.files import require_output_file, text_output
from competition.serving.scores_file import write_scores

OF_TRAINING, OF_TEST = "oof.parquet", "test_predictions.parquet"
ALL_THE_WEIGHT = 0.9995


class Member(NamedTuple):
    name: str
    out_of_fold: Array  # logits
    test: Array


def blend(
    names: Iterable[str | PathLike[str]],
    *,
    output: str | PathLike[str] | None = None,
    extra: Sequence[Any] | None = None,
    out: str | PathLike[str] = DEFAULT_OUT,
) -> pd.DataFrame:
    """Mix runs, given by name or folder, and write the submission to `output` if there is one.

    `extra` adds your own model: a table of its out-of-fold probabilities and one of its test
    probabilities, or a list of such tuples. Returns each member's weight and loss, and then the
    blend's. The table's `attrs` hold the `verdict` and any `notes`.
    """
    own_tables = in_twos(extra)
    if output is not None:
        files = [Path(one) for two in own_tables for one in two if isinstance(one, str | PathLike)]
        require_output_file(Path(output), ".csv", *files)
    given = [names] if isinstance(names, str | PathLike) else dict.fromkeys(names)
    runs = [find_run(Path(out), Path(name)) for name in given]
    if not runs or len(runs) + len(own_tables) < 2:
        raise InputError("blend needs two runs, or one run and --extra.")
    for run in runs:
        if not run.metrics["inputs"]["test"]:
            raise InputError(f"{run.name} had no test pairs, so it has nothing to blend.")
    require_same(runs, "train")
    require_same(runs, "test")

    rows = runs[0].table(OF_TRAINING)
    labels = rows["is_duplicate"].to_numpy()
    test_ids = pa.array(runs[0].table(OF_TEST, ["test_id"])["test_id"])
    members = [_member(run) for run in runs]
    for number, tables in enumerate(own_tables, 1):
        members += _own_members(tables, number, pa.array(rows["id"]), labels, test_ids)

    logits = np.column_stack([member.out_of_fold for member in members])
    weights = mixing_weights(logits, labels)
    blended = held_out_blend(logits, labels, rows["fold"].to_numpy())
    if output is not None:
        mixed = np.column_stack([member.test for member in members]) @ weights
        shifts = np.load(runs[0].folder / SHIFTS)  # the members are from before the prior
        with text_output(Path(output)) as file:
            write_scores(file, [(test_ids, probability(mixed + shifts))])

    losses = [log_loss(labels, member.out_of_fold) for member in members]
    table = pd.DataFrame(
        {"weight": [*weights, np.nan], "log_loss": [*losses, log_loss(labels, blended)]},
        pd.Index([*(member.name for member in members), "blend"], name="member"),
    )
    best = members[int(np.argmin(losses))]
    change = Change.between(best.out_of_fold, blended, labels)
    verdict = f"The blend is {change.verdict} {best.name}: {change}."
    if weights.max() > ALL_THE_WEIGHT:
        verdict = f"{members[weights.argmax()].name} takes all the weight, so it is the blend."
    notes = [warning for run in runs for warning in leak_warnings(run.metrics, run.name)]
    if leaking := _likely_leaks(members[0], members[len(runs) :]):
        notes.append(leak_warning(leaking, "the blend"))
    notes.append(f"As in {runs[0].name}: {runs[0].metrics['prior']['reason']}")
    table.attrs = {"verdict": verdict, "notes": notes}
    return table


def _member(run: PastRun) -> Member:
    stack = run.best_stack
    return Member(run.name, run.logits(OF_TRAINING, stack), run.logits(OF_TEST, stack))


def _own_members(
    tables: tuple[Any, Any], number: int, ids: pa.Array, labels: Array, test_ids: pa.Array
) -> list[Member]:
    """Each column of probabilities is a member. A single one may have any name in each table."""
    trained, tested = (table_source(table, Reading()) for table in tables)
    out_of_fold = {
        name: values
        for name, values in columns_by_id(trained, ids.cast(pa.large_string())).items()
        if name != "fold" and not np.array_equal(values, labels)
    }
    test = columns_by_id(tested, test_ids.cast(pa.large_string()))
    title = Path(tables[0]).name if isinstance(tables[0], str | PathLike) else f"extra {number}"
    if len(out_of_fold) == len(test) == 1:
        return [
            Member(title, *_logits(out_of_fold, trained).values(), *_logits(test, tested).values())
        ]
    if not out_of_fold or out_of_fold.keys() != test.keys():
        raise InputError(
            f"--extra: each file needs one column of probabilities beside its id, or both the same "
            f"columns. Apart from the labels, {trained} has {list(out_of_fold)}, and {tested} has "
            f"{list(test)}."
        )
    out_of_fold, test = _logits(out_of_fold, trained), _logits(test, tested)
    return [Member(f"{title}: {name}", out_of_fold[name], test[name]) for name in out_of_fold]


def _logits(columns: Columns, source: object) -> Columns:
    for name, values in columns.items():
        if not ((values >= 0) & (values <= 1)).all():
            raise InputError(
                f"{source}: every value of {name!r} must be a probability, from 0 to 1."
            )
    return {
        name: logit(one.astype(np.float64).clip(CLIP, 1 - CLIP)) for name, one in columns.items()
    }


def _likely_leaks(run: Member, own: list[Member]) -> list[str]:
    """Predictions that were not out of fold are far surer of the training pairs than of others."""
    members = [run, *own]
    drift = column_drift(
        [member.name for member in members],
        {member.name: member.out_of_fold for member in members},
        {member.name: member.test for member in members},
    )
    sizes = len(run.out_of_fold), len(run.test)
    return likely_leaks(drift, [member.name for member in own], drift[run.name], sizes)
