"""Every model's log loss and accuracy: of the run in --out, or of the committed predictions."""

import json
from pathlib import Path
from typing import Any

import pandas as pd
from scipy.special import logit

from benchmarks.common import PREDICTIONS, parser, part_labels, print_table
from benchmarks.split import SCORED_PARTS
from competition.models.evaluation.metrics import measure


def cell(scores: dict[str, Any]) -> str:
    return f"{scores['log_loss']:.4f} / {scores['accuracy']:.4f}"


def tested(probabilities: pd.Series, parts: list[pd.DataFrame]) -> list[str]:
    logits = logit(probabilities.to_numpy())
    return [cell(measure(one["is_duplicate"].to_numpy(), logits[one["test_id"]])) for one in parts]


def print_run(out: Path, names: list[str], parts: list[pd.DataFrame]) -> None:
    scores = json.loads((out / "metrics.json").read_bytes())["models"]
    predictions = pd.read_parquet(out / "test_predictions.parquet")
    rows = [
        [f"`{model}`", cell(cross_validated), *tested(predictions[model], parts)]
        for model, cross_validated in scores.items()
    ]
    print_table(["Model", "Cross-validated", *names], rows)


def print_committed(names: list[str], parts: list[pd.DataFrame]) -> None:
    rows = [
        [f"`{path.stem}`", f"`{model}`", *tested(probabilities, parts)]
        for path in sorted(PREDICTIONS.glob("*.parquet"))
        for model, probabilities in pd.read_parquet(path).set_index("test_id").items()
    ]
    print_table(["Preset", "Model", *names], rows)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--committed", action="store_true", help="score benchmarks/predictions/")
    arguments = options.parse_args()
    # Kaggle's download has no test labels, which leaves a run's cross-validated figures.
    names = SCORED_PARTS if (arguments.data / "labels.csv").exists() else []
    if arguments.committed and not names:
        options.error(f"{arguments.data} has no labels.csv. Make it with benchmarks.split.")
    parts = [part_labels(arguments.data, part) for part in names]
    headings = [f"`{name}`" for name in names]
    if arguments.committed:
        print_committed(headings, parts)
    else:
        print_run(arguments.out, headings, parts)


if __name__ == "__main__":
    main()
