"""What one more base model would add to a finished run's stacks on fold 0, and its CPU cost."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

from benchmarks.common import parser, print_table, run_of
from competition.models.base import esim, transformer
from competition.models.evaluation.metrics import log_loss, loss_change
from competition.models.interface import Array, Context
from competition.models.registry import BASE_MODELS
from competition.runtime.threads import thread_limit
from competition.settings import PRESETS
from competition.training.cross_validation import fold_data
from competition.training.dataset import build_dataset
from competition.training.fold_fit import Fit, FoldData, FoldJob, fit_fold

FOLD = 0
STACKS = ("text_stack", "final_stack")
TIMED_BATCHES = 40


def candidates(pairs: int) -> dict[str, Fit]:
    def cross_encoder(**changes: Any) -> Fit:
        """As in `overnight`, but for one epoch on a sample."""
        values = PRESETS["overnight"]["transformer"] | {"most_pairs": pairs, "epochs": 1} | changes
        return Fit("transformer", transformer.Settings(**values), FOLD, 0)

    return {
        "esim": Fit("esim", esim.Settings(), FOLD, 0),
        "minilm": cross_encoder(),
        "minilm-two-epochs": cross_encoder(epochs=2),
        "minilm-twice-the-pairs": cross_encoder(most_pairs=2 * pairs),
        "e5": cross_encoder(backbone="intfloat/e5-small-v2"),
        "deberta": cross_encoder(backbone="cross-encoder/nli-deberta-v3-xsmall"),
        "distilbert": cross_encoder(
            backbone="distilbert/distilbert-base-uncased", learning_rate=5e-5
        ),
        "roberta": cross_encoder(backbone="FacebookAI/roberta-base", learning_rate=3e-5),
    }


def core_minutes(data: FoldData, fit: Fit) -> float:
    """To train on one core, from the steps of a short fit."""
    settings: Any = fit.settings
    rows = np.flatnonzero(data.trainable & (data.folds != FOLD))
    timed = np.random.default_rng(0).permutation(rows)[: TIMED_BATCHES * settings.batch_size]
    marks: list[tuple[float, float]] = []
    context = Context(data.vectors, 0, "cpu", lambda done: marks.append((done, time.thread_time())))
    with thread_limit(1):
        short = settings.model_copy(update={"epochs": 1})
        BASE_MODELS[fit.model].module.fit(
            short, data.pairs.take(timed), data.labels[timed], context
        )
    share, seconds = np.subtract(marks[-1], marks[0])
    passed = settings.epochs * min(getattr(settings, "most_pairs", 0) or len(rows), len(rows))
    return float(seconds / share / len(timed) * passed / 60)


def change(labels: Array, stack: Array, added: Array) -> str:
    """In log loss, when a cross-validated logistic regression joins a stack's logit and another."""

    def joined(*columns: Array) -> Array:
        inputs = np.column_stack([logit(stack.clip(1e-7, 1 - 1e-7)), *columns])
        return cross_val_predict(LogisticRegression(), inputs, labels, method="decision_function")

    rise, error = loss_change(labels, joined(), joined(added))
    return f"{rise:+.4f} ± {error:.4f}"


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only", nargs="+", choices=candidates(0), default=candidates(0))
    options.add_argument("--pairs", type=int, default=16_000, help="that a backbone learns from")
    options.add_argument("--judged", type=int, default=20_000, help="held-out pairs, at most")
    arguments = options.parse_args()
    run = pd.read_parquet(arguments.out / "oof.parquet")
    with run_of(arguments) as (inputs, compute):
        data = fold_data(build_dataset(inputs.train, inputs.recipe, compute.cache))
    held_out = np.flatnonzero((data.folds == FOLD) & data.trainable)
    judged = np.sort(np.random.default_rng(0).permutation(held_out)[: arguments.judged])
    data = replace(data, predicted=np.isin(np.arange(len(data.labels)), judged))
    labels = data.labels[judged]

    def row(name: str) -> list[object]:
        fit = candidates(arguments.pairs)[name]
        logits = fit_fold(data, FoldJob(fit, compute.device), lambda amount: None).out_of_fold
        changes = [change(labels, run[stack].to_numpy(float)[judged], logits) for stack in STACKS]
        return [name, f"{core_minutes(data, fit):.0f}", log_loss(labels, logits), *changes]

    print_table(["Added", "Core-minutes", "Alone", *STACKS], map(row, arguments.only))


if __name__ == "__main__":
    main()
