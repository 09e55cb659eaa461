"""How each column's distribution differs between the training and the test pairs."""

import numpy as np

from competition.features.arrays import Array
from competition.kaggle.final_stack import FinalColumns

ROWS_COMPARED = 25_000


def find_drift(columns: FinalColumns) -> dict[str, float]:
    """Return each input's Kolmogorov-Smirnov statistic, largest first.

    One chunk stands for the test pairs.
    """
    names = columns.stack_data.names
    train = columns.stack_data.columns()
    test = next(columns.test.chunked.chunks(columns.test_columns))
    test |= columns.test_extra | columns.test.logits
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
