"""`compare`: what differs between two runs, and whether the second is better."""

from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit

from competition.errors import InputError
from competition.experiments.yardstick import (
    fold_difference,
    matched_rows,
    row_difference,
    row_keys,
)
from competition.models.evaluation.change import Change
from competition.models.evaluation.fold_checks import are_same_folds
from competition.models.evaluation.metrics import probability, row_losses
from competition.models.interface import Array
from competition.options import DEFAULT_OUT
from competition.outputs.history import PastRun, all_runs, find_run

FEWEST_IN_A_SLICE = 20
CHANGES_SHOWN = 5
DESCRIBED = ("preset", "seed", "vectors", "fold_grouping", "encoder", "device")


def compare(
    old: str | PathLike[str] | None = None,
    new: str | PathLike[str] | None = None,
    *,
    out: str | PathLike[str] = DEFAULT_OUT,
) -> pd.DataFrame:
    """Show what differs between two runs, and whether the second is better.

    Args:
        old: A run's name or folder. Without both runs, the last two are compared.
        new: The other run.
        out: The runs' folder, in which names are looked up.

    Returns:
        A row for each model, with its change in cross-validated loss, and any test losses. The
        table's `attrs` hold the `verdict`, any `notes`, the settings that differ, and the slices
        and pairs that changed most. There is no verdict if a run is flagged, if their folds or
        pairs differ, or if only their seeds do.

    Example:
        >>> compare("base", "lean").attrs["verdict"]
    """
    if (old is None) != (new is None):
        raise InputError("compare takes two runs' names, or none for the last two.")
    runs = [find_run(Path(out), Path(one)) for one in (old, new) if one] or all_runs(Path(out))[-2:]
    if len(runs) < 2:
        raise InputError(f"{out}: this needs two runs from its history/. Check --out.")
    before, after = runs
    shared = shared_rows(before, after)
    changes = loss_changes(before, after, shared)
    model = list(changes)[-1]

    notes = [*before.leak_warnings, *after.leak_warnings]
    unfair = [one for check in (fold_difference, row_difference) if (one := check(before, after))]
    changed = differences(before, after)
    if changed.keys() - {"words and vectors"} == {"seed"}:
        unfair.append("the runs differ only in their seed, so this is the size of the seed's luck.")
    is_fair = not (notes or unfair)
    verdict = f"By {model}, {after.name} is {changes[model].verdict} {before.name}."
    if not is_fair:
        reason = " Also, ".join(unfair) or "a cross-validated loss here cannot be trusted."
        verdict = f"No verdict: {reason}"
    if any(shared.left_out):
        notes.append(
            f"This compares the {len(shared.labels):,} rows whose questions and label agree. It "
            f"left out {shared.left_out[0]:,} of {before.name}'s and {shared.left_out[1]:,} of "
            f"{after.name}'s."
        )
    if not (unfair or shared.have_same_folds):
        notes.append("Their folds differ, which changes the loss by itself.")
    slices, pairs = where_changed(shared, model, CHANGES_SHOWN)
    table = pd.DataFrame(list(changes.values()), pd.Index(list(changes), name="model"))
    table["verdict"] = [
        change.verdict.removesuffix(" than") if is_fair else "no verdict"
        for change in changes.values()
    ]
    for column, run in (("old_test_loss", before), ("new_test_loss", after)):
        if not np.isnan(run.test_loss(model)):
            table[column] = [run.test_loss(name) for name in changes]
            if added := run.metrics.get("added_test_pairs"):
                notes.append(f"{added:,} test pairs are among {run.name}'s --train-only pairs.")
    table.attrs = {
        "runs": (before.name, after.name),
        "verdict": verdict,
        "notes": notes,
        "differences": changed,
        "slices": [{"slice": name, "pairs": size} | one._asdict() for name, size, one in slices],
        "pairs": pairs.to_dict("records"),
    }
    return table


class SharedRows(NamedTuple):
    """The training rows that two runs have in common: each run's own table of them, in step."""

    old: pd.DataFrame
    new: pd.DataFrame
    texts: pd.DataFrame  # their questions, with no columns if the runs did not keep them
    slicings: pd.DataFrame
    left_out: tuple[int, int]  # of the old run's rows, and of the new one's

    @property
    def labels(self) -> Array:
        return self.new["is_duplicate"].to_numpy()

    def logits(self, model: str) -> tuple[Array, Array]:
        return logit(self.old[model].to_numpy()), logit(self.new[model].to_numpy())

    @property
    def have_same_folds(self) -> bool:
        return are_same_folds(self.old["fold"].to_numpy(), self.new["fold"].to_numpy())


def shared_rows(old: PastRun, new: PastRun) -> SharedRows:
    """Match the rows whose questions and label agree. Ids stand in for questions not kept."""
    before, after = old.table("oof.parquet"), new.table("oof.parquet")
    if old.metrics["inputs"]["train"] == new.metrics["inputs"]["train"]:
        nothing = pd.DataFrame(index=after.index)
        texts, slicings = new.pairs() or old.pairs() or (nothing, nothing)
        return SharedRows(before, after, texts, slicings, left_out=(0, 0))

    matched = matched_rows(*row_keys(old, new))
    if len(matched) < 2:
        raise InputError(
            f"{old.name} and {new.name} have different training rows, with no labelled pair "
            "in common, so their predictions do not line up."
        )

    def of_old(table: pd.DataFrame) -> pd.DataFrame:
        return table.iloc[matched["row_x"].to_numpy()].reset_index(drop=True)

    def of_new(table: pd.DataFrame) -> pd.DataFrame:
        return table.iloc[matched["row_y"].to_numpy()].reset_index(drop=True)

    texts, slicings = map(of_new, new.pairs() or (after[[]], after[[]]))
    left_out = len(before) - len(matched), len(after) - len(matched)
    return SharedRows(of_old(before), of_new(after), texts, slicings, left_out)


def loss_changes(old: PastRun, new: PastRun, shared: SharedRows) -> dict[str, Change]:
    return {
        model: Change.between(*shared.logits(model), shared.labels)
        for model in old.metrics["models"]
        if model in new.metrics["models"]
    }


class WhereChanged(NamedTuple):
    slices: list[tuple[str, int, Change]]  # each one's name and size; the clearest change first
    pairs: pd.DataFrame  # those that gained most, and then those that lost most


def where_changed(shared: SharedRows, model: str, count: int) -> WhereChanged:
    rows = shared.new[["id", "is_duplicate"]]
    labels = shared.labels
    before, after = shared.logits(model)
    texts = shared.texts
    slicings = shared.slicings
    slices = [
        (
            f"{title}: {name}",
            len(inside),
            Change.between(before[inside], after[inside], labels[inside]),
        )
        for title, names in slicings.assign(Label=labels).items()
        for name, inside in names.groupby(names, observed=True).indices.items()
        if len(inside) >= FEWEST_IN_A_SLICE
    ]
    slices = [one for one in slices if one[2].change]
    slices.sort(key=lambda one: -abs(one[2].change) / max(one[2].error, 1e-12))

    changes = pd.Series(row_losses(labels, after) - row_losses(labels, before))
    shown = [
        *changes[changes < 0].nsmallest(count).index,
        *changes[changes > 0].nlargest(count).index,
    ]
    pairs = rows.join(texts).assign(old=probability(before), new=probability(after))
    return WhereChanged(slices[:count], pairs.iloc[shown])


def differences(old: PastRun, new: PastRun) -> dict[str, tuple[object, object]]:
    """Return each setting or input that differs, with its two values."""
    before, after = _described(old), _described(new)
    values = {key: (before.get(key, ""), after.get(key, "")) for key in before | after}
    return {key: pair for key, pair in values.items() if pair[0] != pair[1]}


def _described(run: PastRun) -> dict[str, object]:
    metrics = run.metrics
    # Before `fold_seed` existed, the seed made the folds.
    described = (
        {"fold_seed": metrics["seed"]} | run.settings | {key: metrics.get(key) for key in DESCRIBED}
    )
    extra = metrics["inputs"]["extra"]
    train_only = metrics["inputs"].get("train_only")
    return described | {
        "--train-only": f"{train_only['rows']:,} pairs ({train_only['digest'][:6]})"
        if train_only
        else "",
        "--extra": f"{', '.join(extra['columns'])} ({extra['digest'][:6]})"
        if extra["columns"]
        else "",
        "words and vectors": metrics["inputs"]["lexicon"]["digest"][:6],
        "pretrained weights": metrics["inputs"].get("pretrained", "")[:6],
        "training rows": metrics["inputs"]["train"]["digest"][:6],
        "test pairs": (metrics["inputs"]["test"] or {}).get("digest", "")[:6],
        "test rate": (metrics["prior"] or {}).get("test_rate"),
        "code": metrics["versions"]["code"][:6],
    }
