"""Decides whether the test set's rate of duplicates needs correcting, and by how much."""

import hashlib
import json
from typing import NamedTuple

import numpy as np

from competition.errors import InputError
from competition.features.arrays import Array
from competition.kaggle.question_graph import QuestionGraph
from competition.models.stacking import prior
from competition.reading.pairs import PairTable

KAGGLE_ROWS = 2_345_796
KAGGLE_HEAD_ROWS = 500
KAGGLE_HEAD_DIGEST = "112e2b49bae6b85b8faf9fdc"


class Correction(NamedTuple):
    shifts: Array | float
    test_rate: float | None
    reason: str


def check_prior(option: str) -> None:
    try:
        if option in ("auto", "none") or 0 < float(option) < 1:
            return
    except ValueError:
        pass
    raise InputError(
        f"--test-prior {option}: use auto, none, or a rate between 0 and 1 such as 0.17."
    )


def choose_correction(
    option: str, train: PairTable, test: PairTable, graph: QuestionGraph | None
) -> Correction:
    training_rate = float(train.labels.mean())
    if option == "none":
        return Correction(0, None, "No prior correction, as --test-prior none asks.")
    if option != "auto":
        shift = prior.shift(training_rate, float(option))
        reason = (
            f"Prior correction: each logit moved by {shift:+.3f}, from {training_rate:.2%} "
            f"duplicates in training to the {float(option):.2%} of --test-prior."
        )
        return Correction(shift, float(option), reason)
    if len(test) != KAGGLE_ROWS or head_digest(test) != KAGGLE_HEAD_DIGEST:
        reason = (
            "No prior correction: this is not Kaggle's own test file, so it is taken to have the "
            f"training rate of duplicates, {training_rate:.2%}. --test-prior RATE names another."
        )
        return Correction(0, None, reason)

    shifts: Array | float = prior.shift(training_rate, prior.KAGGLE_TEST_RATE)
    how = f"each logit moved by {shifts:+.3f}"
    if graph:
        chunks = np.array_split(len(train) + np.arange(len(test)), 25)
        columns = map(graph.structure.compute, chunks)
        strata = np.concatenate(
            [prior.strata(one["clique"], one["component_size"]) for one in columns]
        )
        shifts = prior.kaggle_shifts(training_rate, strata)
        how = f"each logit moved by {shifts.min():+.3f} to {shifts.max():+.3f}, by graph stratum"
    reason = (
        f"Prior correction for Kaggle's own test file: {how}. Its scored pairs are about "
        f"{prior.KAGGLE_TEST_RATE:.2%} duplicates against {training_rate:.2%} in training, "
        "so set the leaderboard's log loss beside the cross-validated one at that prior."
    )
    return Correction(shifts, prior.KAGGLE_TEST_RATE, reason)


def head_digest(test: PairTable) -> str:
    """Recognises Kaggle's file, so unlike the cache's digests it must never change."""
    columns = test.ids, test.question1, test.question2
    head = [column[:KAGGLE_HEAD_ROWS].to_pylist() for column in columns]
    return hashlib.sha256(json.dumps(head).encode()).hexdigest()[:24]
