"""Compares and blends earlier runs."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from competition.errors import InputError
from competition.models.evaluation.metrics import log_loss, loss_change, probability, row_losses
from competition.models.interface import Array
from competition.models.stacking.blend import held_out_blend, mixing_weights
from competition.runs.history import SHIFTS, PastRun, require_same
from competition.settings import flattened

SURE = 2  # standard errors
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
        if abs(self.change) <= SURE * self.error:
            return "not clearly better or worse than"
        return "better than" if self.change < 0 else "worse than"

    def __str__(self) -> str:
        return f"{self.change:+.5f} ± {self.error:.5f}"


def loss_changes(old: PastRun, new: PastRun) -> dict[str, Change]:
    labels = old.table("oof.parquet")["is_duplicate"].to_numpy()
    return {
        model: Change.between(
            old.logits("oof.parquet", model), new.logits("oof.parquet", model), labels
        )
        for model in old.metrics["models"]
        if model in new.metrics["models"]
    }


class WhereChanged(NamedTuple):
    slices: list[tuple[str, int, Change]]  # each one's name and size; the clearest change first
    pairs: pd.DataFrame  # those that gained most, and then those that lost most


def where_changed(old: PastRun, new: PastRun, model: str, count: int) -> WhereChanged:
    rows = old.table("oof.parquet")[["id", "is_duplicate"]]
    labels = rows["is_duplicate"].to_numpy()
    before, after = (run.logits("oof.parquet", model) for run in (old, new))
    texts, slicings = new.pairs() or old.pairs() or (pd.DataFrame(), pd.DataFrame())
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
