"""Refits the starter to the bundled, model-labelled pairs.

    python -m competition.scoring.starter_fit

That rewrites these parts of `starter.json`, and keeps the others:

- `weights` and `intercept`: the logistic regression, on its inputs as they come.
- `means`: the inputs' means, from which `explain` measures each one's push.
- `usual`: each entailment input as a straight line in the cosine, for pairs that go unread.
"""

import json
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.linear_model import LogisticRegression

from competition.reading.layout import Reading
from competition.reading.pairs import PairTable, read_pairs
from competition.reading.sources import Source
from competition.scoring.starter import (
    BUNDLED_PAIRS,
    COEFFICIENTS,
    ENTAILMENT_INPUTS,
    INPUTS,
    LoadedStarter,
    Starter,
)

INVERSE_L2 = 0.3


def fit_coefficients(starter: Starter, pairs: PairTable) -> dict[str, Any]:
    loaded, rows = LoadedStarter(starter, "cpu"), np.arange(len(pairs))
    texts = pa.concat_arrays([pairs.question1, pairs.question2])
    cosines = loaded.cosines(texts, rows, len(rows) + rows)
    columns = {"starter_cosine": cosines} | loaded.entailment_columns(texts, rows, len(rows) + rows)

    inputs = np.column_stack([columns[name] for name in INPUTS]).astype(np.float64)
    mean, spread = inputs.mean(axis=0), inputs.std(axis=0)
    regression = LogisticRegression(C=INVERSE_L2).fit((inputs - mean) / spread, pairs.labels)
    weights = regression.coef_[0] / spread
    return starter.coefficients | {
        "weights": dict(zip(INPUTS, weights.round(5).tolist(), strict=True)),
        "means": dict(zip(INPUTS, mean.round(5).tolist(), strict=True)),
        "intercept": round(float(regression.intercept_[0] - weights @ mean), 5),
        "usual": {
            name: np.polyfit(cosines, columns[name], 1).round(5).tolist()
            for name in ENTAILMENT_INPUTS
        },
    }


if __name__ == "__main__":
    fitted = fit_coefficients(
        Starter.fetch(), read_pairs(Source(BUNDLED_PAIRS), Reading(), "train")
    )
    COEFFICIENTS.write_text(json.dumps(fitted, indent=1) + "\n", "utf-8")
