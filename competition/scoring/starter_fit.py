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
from sklearn.linear_model import LogisticRegression

from competition.features.corpus import Corpus
from competition.reading.pairs import PairTable
from competition.scoring import starter
from competition.scoring.origin import bundled_pairs
from competition.sources.starter import COSINE, ENTAILMENT_INPUTS, INPUTS

INVERSE_L2 = 0.3


def fit_coefficients(pairs: PairTable) -> dict[str, Any]:
    parts = starter.starter_parts(least_cosine=-1)
    prepared = parts.preparation.sides(pairs.question1, pairs.question2)
    columns = parts.sources.columns(Corpus(*prepared[:3]), "cpu")

    inputs = np.column_stack([columns[name] for name in INPUTS]).astype(np.float64)
    mean, spread = inputs.mean(axis=0), inputs.std(axis=0)
    regression = LogisticRegression(C=INVERSE_L2).fit((inputs - mean) / spread, pairs.labels)
    weights = regression.coef_[0] / spread
    return json.loads(starter.COEFFICIENTS.read_bytes()) | {
        "weights": dict(zip(INPUTS, weights.round(5).tolist(), strict=True)),
        "means": dict(zip(INPUTS, mean.round(5).tolist(), strict=True)),
        "intercept": round(float(regression.intercept_[0] - weights @ mean), 5),
        "usual": {
            name: np.polyfit(columns[COSINE], columns[name], 1).round(5).tolist()
            for name in ENTAILMENT_INPUTS
        },
    }


if __name__ == "__main__":
    fitted = fit_coefficients(bundled_pairs())
    starter.COEFFICIENTS.write_text(json.dumps(fitted, indent=1) + "\n", "utf-8")
