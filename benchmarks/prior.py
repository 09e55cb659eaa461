"""The prior correction, on the out-of-fold rows with their duplicates thinned to Kaggle's rate."""

import numpy as np
import pandas as pd
from scipy.special import logit

from benchmarks.common import parser, print_table
from competition.models.evaluation.metrics import log_loss, probability
from competition.models.stacking.prior import KAGGLE_TEST_RATE, shift


def main() -> None:
    rows = pd.read_parquet(parser(__doc__).parse_args().out / "oof.parquet")
    rate = rows["is_duplicate"].mean()
    different, duplicate = (rows[rows["is_duplicate"] == label] for label in (0, 1))
    kept = round(len(different) * KAGGLE_TEST_RATE / (1 - KAGGLE_TEST_RATE))
    thinned = pd.concat([different, duplicate.sample(kept, random_state=0)])
    labels, logits = thinned["is_duplicate"].to_numpy(), logit(thinned["final_stack"].to_numpy())
    best = min(np.arange(-2, 0, 0.01), key=lambda moved: log_loss(labels, logits + moved))
    shifts = {"None": 0.0, "The correction": shift(rate, KAGGLE_TEST_RATE), "Best possible": best}
    print_table(
        ["Shift", "Size", "Log loss", "Mean prediction"],
        [
            [
                name,
                f"{moved:+.2f}",
                log_loss(labels, logits + moved),
                probability(logits + moved).mean(),
            ]
            for name, moved in shifts.items()
        ],
    )


if __name__ == "__main__":
    main()
