"""How each column's distribution differs between the training and the test pairs."""

import numpy as np

from competition.features.arrays import Array, Columns

ROWS_COMPARED = 25_000
SIGNIFICANT = 1.63  # the Kolmogorov-Smirnov test's factor at the 1% level
FAR_MORE, MARGIN = 1.5, 0.02  # than our own models' columns drift
TOO_GOOD = 0.5  # a column that leaves under this fraction of the loss is a likely leak too


def column_drift(names: list[str], train: Columns, test: Columns) -> dict[str, float]:
    """Return the largest gap between each column's two cumulative distributions, largest first."""
    drift = {name: round(_largest_gap(train[name], test[name]), 4) for name in names}
    return dict(sorted(drift.items(), key=lambda item: -item[1]))


def _largest_gap(one: Array, other: Array) -> float:
    # Sorting puts missing values last, so a change in their rate counts too.
    samples = [
        np.sort(side[:: len(side) // ROWS_COMPARED + 1].astype(np.float32)) for side in (one, other)
    ]
    points = np.concatenate(samples)
    below, other_below = (np.searchsorted(side, points, "right") / len(side) for side in samples)
    return float(np.abs(below - other_below).max())


def likely_leaks(
    drift: dict[str, float], suspects: list[str], own_drift: float, sizes: tuple[int, int]
) -> list[str]:
    """Name the suspects that drift far more than our models' do.

    A test file may differ by design, as Kaggle's does. A column that was fitted to the training
    labels differs beyond that, because it knows nothing of the test labels.
    """
    by_chance = SIGNIFICANT * sum(1 / min(size, ROWS_COMPARED) for size in sizes) ** 0.5
    limit = max(FAR_MORE * own_drift + MARGIN, by_chance)
    return [name for name in suspects if drift[name] > limit]
