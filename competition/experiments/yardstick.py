"""Whether two runs' cross-validated losses measure the same thing."""

import numpy as np
import pandas as pd

from competition.models.interface import Array
from competition.outputs.history import PastRun

MOST_OTHER_PAIRS = 0.01
MOST_OTHER_LABELS = 0.1
FOLD_KINDS = {"rows": "by rows", "questions": "by questions", "column": "from a column"}


def described_folds(run: PastRun) -> str:
    count, kind = run.folds
    return f"{count} folds {FOLD_KINDS.get(kind, kind)}"


def fold_difference(one: PastRun, other: PastRun) -> str | None:
    """More folds train each fit on more rows, which lowers this loss and not the test's."""
    if one.folds == other.folds:
        return None
    return (
        f"{one.name} has {described_folds(one)}, and {other.name} has {described_folds(other)}. "
        "For a fair test, give both the same folds and fold_grouping."
    )


def row_difference(one: PastRun, other: PastRun) -> str | None:
    """An added row may be made from a held-out one, and a removed one may have been hard."""
    if one.metrics["inputs"]["train"] == other.metrics["inputs"]["train"]:
        return None
    keys = row_keys(one, other)
    for run, own, theirs in ((other, *keys[::-1]), (one, *keys)):
        lacking = 1 - own["pair"].isin(theirs["pair"]).mean()
        if lacking > MOST_OTHER_PAIRS:
            return (
                f"{lacking:.1%} of {run.name}'s training pairs are not in the other run. For a "
                "fair test, give both the same training file, and add other pairs with "
                "--train-only."
            )
    # The rows that are left to compare would be those on which a relabelling agreed.
    relabelled = 1 - len(matched_rows(*keys)) / min(map(len, keys))
    if relabelled > MOST_OTHER_LABELS:
        return (
            f"{relabelled:.0%} of their labels differ. For a fair test, score both on labelled "
            "pairs that neither has seen."
        )
    return None


def row_keys(one: PastRun, other: PastRun) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give each row its label and a key for its `pair`: its questions if both runs kept those."""
    runs = one, other
    tables = [run.table("oof.parquet", ["id", "is_duplicate"]) for run in runs]
    kept = [found[0] for run in runs if (found := run.pairs())]
    if len(kept) == len(runs):
        pairs = [_pair_hashes(texts) for texts in kept]
    else:
        pairs = [table["id"].astype(str).to_numpy() for table in tables]
    first, second = (table.assign(pair=keys) for table, keys in zip(tables, pairs, strict=True))
    return first, second


def _pair_hashes(texts: pd.DataFrame) -> Array:
    """They are the same in either order of the questions."""
    one, other = (pd.util.hash_array(texts[side].to_numpy(object)) for side in texts)
    return np.asarray(one + other)


def matched_rows(one: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    """Return `row_x` and `row_y` of the rows with the same pair and label, each at most once."""
    on = ["pair", "is_duplicate"]
    first, second = (
        keys[on].assign(copy=keys.groupby(on).cumcount()).reset_index(names="row")
        for keys in (one, other)
    )
    return first.merge(second, on=[*on, "copy"])
