"""Every model's log loss and accuracy, from the finished run in --out."""

import json

import pandas as pd
from scipy.special import logit

from benchmarks.common import parser, part_labels, print_table
from competition.models.evaluation.metrics import measure


def main() -> None:
    arguments = parser(__doc__).parse_args()
    scores = json.loads((arguments.out / "metrics.json").read_bytes())["models"]
    predictions = pd.read_parquet(arguments.out / "test_predictions.parquet")
    # Kaggle's download has no test labels, which leaves the cross-validated figures.
    names = ["public", "wang"] if (arguments.data / "labels.csv").exists() else []
    parts = [part_labels(arguments.data, part) for part in names]
    rows = []
    for name, cross_validated in scores.items():
        logits = logit(predictions[name].to_numpy())
        tested = [
            measure(part["is_duplicate"].to_numpy(), logits[part["test_id"]]) for part in parts
        ]
        cells = [
            f"{one['log_loss']:.4f} / {one['accuracy']:.4f}" for one in (cross_validated, *tested)
        ]
        rows.append([f"`{name}`", *cells])
    print_table(["Model", "Cross-validated", *(f"`{name}`" for name in names)], rows)


if __name__ == "__main__":
    main()
