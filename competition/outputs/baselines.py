"""What a model must beat to be worth having: a constant guess, and the starter."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from competition.models.evaluation.change import Change
from competition.models.evaluation.metrics import cross_validated
from competition.models.interface import Array
from competition.reading.label_check import IDS_ONLY, holds_only_ids
from competition.reading.pairs import PairTable
from competition.training.text_model import TextModel

NAMES = {"constant": "always guessing the rate of duplicates", "starter": "the untrained starter"}


class Judgement(NamedTuple):
    baselines: dict[str, dict[str, Any]]  # their cross-validated scores
    verdict: str  # on the text stack
    beats_all: bool


def baseline_logits(text: TextModel, labels: Array) -> dict[str, Array]:
    """The constant is out of fold like the models: each fold gets the other folds' rate."""
    data = text.first_level.stack_data
    folds = text.folds
    others = len(labels) - np.bincount(folds)
    shares = (labels.sum() - np.bincount(folds, labels)) / others
    logits = {"constant": logit(shares)[folds]}
    if data.start_from:
        start = data.fixed_columns[data.start_from][: len(labels)]
        logits["starter"] = text.first_level.dataset.rule_results.applied(start)
    return logits


def judged(text: TextModel, train: PairTable) -> Judgement:
    labels = train.labels
    logits = baseline_logits(text, labels)
    scores = {name: cross_validated(labels, one, text.folds) for name, one in logits.items()}
    changes = {
        f"{NAMES[name]} ({scores[name]['log_loss']:.4f})": Change.between(
            one, text.stack.out_of_fold, labels
        )
        for name, one in logits.items()
    }
    unbeaten = [name for name, change in changes.items() if change.change >= 0]
    if len(unbeaten) > 1:
        verdict = f"The model beats neither {' nor '.join(unbeaten)}."
    else:
        parts = (
            f"{'no better than' if name in unbeaten else change.verdict} {name}"
            for name, change in changes.items()
        )
        verdict = f"The model is {', and '.join(parts)}."
    if unbeaten and holds_only_ids(train):
        verdict += f" Do not rely on it. {IDS_ONLY}"
    elif unbeaten:
        verdict += " Do not rely on it yet: check the labels in mistakes.csv, or label more pairs."
    return Judgement(scores, verdict, beats_all=not unbeaten)
