"""Refits the starter to the bundled pairs, which a language model wrote and labelled.

    python -m competition.serving.starter_fit

That rewrites these parts of `starter.json`, and keeps the others:

- `weights` and `intercept`: the logistic regression, on its inputs as they come.
- `means`: the inputs' means, from which `explain` measures each one's push.
- `usual`: each entailment input as a straight line in the cosine, for pairs that go unread.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from competition.columns.starter import COSINE, ENTAILMENT_INPUTS, INPUTS
from competition.features.arrays import Array
from competition.features.corpus import Corpus
from competition.reading.input_files import InputFile
from competition.reading.layout import Reading
from competition.reading.pairs import PairTable, joined_pairs, read_pairs
from competition.serving import starter
from competition.serving.origin import bundled_pairs

INVERSE_L2 = 0.3
# These pairs aim at the starter's blind spots: narrower questions, two faults of one feature, and
# long questions. Real lists have far fewer of those, so each counts for less than a sample pair.
HARD_PAIRS, HARD_PAIR_WEIGHT = Path(__file__).with_name("starter_pairs.csv"), 0.2


def fit_coefficients(pairs: PairTable, row_weights: Array | None = None) -> dict[str, Any]:
    parts = starter.starter_parts(least_cosine=-1)
    prepared = parts.preparation.sides(pairs.question1, pairs.question2)
    columns = parts.sources.columns(Corpus(*prepared[:3]), "cpu")

    inputs = np.column_stack([columns[name] for name in INPUTS]).astype(np.float64)
    mean, spread = inputs.mean(axis=0), inputs.std(axis=0)
    spread[spread == 0] = 1
    regression = LogisticRegression(C=INVERSE_L2)
    regression.fit((inputs - mean) / spread, pairs.labels, sample_weight=row_weights)
    weights = regression.coef_[0] / spread
    fit_weights = None if row_weights is None else np.sqrt(row_weights)
    return json.loads(starter.COEFFICIENTS.read_bytes()) | {
        "weights": dict(zip(INPUTS, weights.round(5).tolist(), strict=True)),
        "means": dict(zip(INPUTS, mean.round(5).tolist(), strict=True)),
        "intercept": round(float(regression.intercept_[0] - weights @ mean), 5),
        "usual": {
            name: np.polyfit(columns[COSINE], columns[name], 1, w=fit_weights).round(5).tolist()
            for name in ENTAILMENT_INPUTS
        },
    }


if __name__ == "__main__":
    sample = bundled_pairs()
    hard = read_pairs(InputFile(HARD_PAIRS), Reading(), "train")
    row_weights = np.repeat([1, HARD_PAIR_WEIGHT], [len(sample), len(hard)])
    fitted = fit_coefficients(joined_pairs([sample, hard]), row_weights)
    starter.COEFFICIENTS.write_text(json.dumps(fitted, indent=1) + "\n", "utf-8")
