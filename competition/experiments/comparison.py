"""Compares and blends earlier runs."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import logit

from competition.errors import InputError
from competition.experiments.history import SHIFTS, PastRun, require_same
from competition.layers import flattened
from competition.models.evaluation.folds import are_same_folds
from competition.models.evaluation.metrics import log_loss, loss_change, probability, row_losses
from competition.models.interface import Array
from competition.models.stacking.blend import held_out_blend, mixing_weights

SURE = 2  # standard errors
SMALLEST_SHOWN = 0.00001
FEWEST_IN_A_SLICE = 20
DESCRIBED = ("preset", "seed", "vectors", "fold_grouping", "encoder", "device")


class Change(NamedTuple):
    """How the cross-validated log loss differs between two sets of predictions."""

    old_loss: float
    new_loss: float
    change: float
    error: float

    @classmethod
    def between(cls, old: Array, new: Array, labels: Array) -> "Change":
        return cls(log_loss(labels, old), log_loss(labels, new), *loss_change(labels, old, new))

    @property
    def verdict(self) -> str:
        if abs(self.change) <= max(SURE * self.error, SMALLEST_SHOWN):
            return "not clearly better or worse than"
        return "better than" if self.change < 0 else "worse than"

    def __str__(self) -> str:
        return f"{self.change:+.5f} ± {self.error:.5f}"


class SharedRows(NamedTuple):
    """The training rows that two runs have in common: each run's own table of them, in step."""

    old: pd.DataFrame
    new: pd.DataFrame
    texts: pd.DataFrame  # their questions, with no columns if neither run kept them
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
    """Match the rows whose id and label agree, and whose questions do if both runs kept those."""
    tables = [run.table("oof.parquet") for run in (old, new)]
    kept = [run.pairs() for run in (old, new)]
    keys = [
        table[["id", "is_duplicate"]].astype({"id": str}).reset_index(names="row")
        for table in tables
    ]
    matched = keys[0].merge(keys[1], on=["id", "is_duplicate"])
    rows = matched[["row_x", "row_y"]].to_numpy().T
    if kept[0] and kept[1]:  # ids that only number the rows may stand for other pairs
        before, after = kept[0][0].iloc[rows[0]].to_numpy(), kept[1][0].iloc[rows[1]].to_numpy()
        rows = rows[:, (before == after).all(axis=1) | (before == after[:, ::-1]).all(axis=1)]
    if rows.shape[1] < 2:
        raise InputError(
            f"{old.name} and {new.name} have different training rows, with no id, label and "
            "questions in common, so their predictions do not line up."
        )

    def aligned(table: pd.DataFrame, side: int) -> pd.DataFrame:
        return table.iloc[rows[side]].reset_index(drop=True)

    texts = slicings = pd.DataFrame(index=range(rows.shape[1]))
    for side, pairs in enumerate(kept):
        if pairs:
            texts, slicings = aligned(pairs[0], side), aligned(pairs[1], side)
    left_out = len(tables[0]) - rows.shape[1], len(tables[1]) - rows.shape[1]
    return SharedRows(aligned(tables[0], 0), aligned(tables[1], 1), texts, slicings, left_out)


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
        {"fold_seed": metrics["seed"]}
        | flattened(metrics["settings"])
        | {key: metrics.get(key) for key in DESCRIBED}
    )
    extra = metrics["inputs"]["extra"]
    return described | {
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


class Blend(NamedTuple):
    test_ids: pa.Array
    probabilities: Array
    weights: Array
    changes: list[Change]  # from each run to the blend


def blend_runs(runs: list[PastRun]) -> Blend:
    for run in runs:
        if not run.metrics["inputs"]["test"]:
            raise InputError(f"{run.name} had no test pairs, so it has nothing to blend.")
    require_same(runs, "train")
    require_same(runs, "test")
    rows = runs[0].table("oof.parquet")
    labels = rows["is_duplicate"].to_numpy()
    logits, test_logits = (
        np.column_stack([run.logits(name, run.best_stack) for run in runs])
        for name in ("oof.parquet", "test_predictions.parquet")
    )
    weights = mixing_weights(logits, labels)
    blended = held_out_blend(logits, labels, rows["fold"].to_numpy())
    shifts = np.load(runs[0].folder / SHIFTS)  # the kept predictions are from before the prior
    return Blend(
        test_ids=pa.array(runs[0].table("test_predictions.parquet")["test_id"]),
        probabilities=probability(test_logits @ weights + shifts),
        weights=weights,
        changes=[Change.between(one, blended, labels) for one in logits.T],
    )
