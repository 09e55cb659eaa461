"""All that a finished run has found."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from competition.reading.pairs import UNLABELLED
from competition.run import Run
from competition.scorer import InputScorer
from competition.stages.base_models import BaseResult
from competition.stages.prior import Correction
from competition.stages.stacks import StackData, StackResult
from competition.stages.training_set import TrainingSet
from features.arrays import Array
from models.metrics import log_loss, measure


@dataclass(frozen=True)
class Outcome:
    run: Run
    training: TrainingSet
    scorer: InputScorer
    base: dict[str, BaseResult]
    stacks: dict[str, StackResult]
    final_data: StackData
    test_logits: dict[str, Array]
    correction: Correction

    @property
    def folds(self) -> Array:
        return self.training.folds[: self.training.real]

    @property
    def out_of_fold(self) -> dict[str, Array]:
        results: dict[str, BaseResult | StackResult] = {**self.base, **self.stacks}
        return {name: one.out_of_fold[: self.training.real] for name, one in results.items()}

    @property
    def submitted_logits(self) -> Array:
        return np.asarray(self.test_logits["final_stack"] + self.correction.shifts)

    @cached_property
    def scores(self) -> dict[str, dict[str, Any]]:
        """Each model's cross-validated figures, with those on the test file if it has labels."""
        labels, test_labels = self.run.train.labels, self.run.test.labels
        folds = [self.folds == fold for fold in range(self.run.settings.folds)]
        labelled = test_labels != UNLABELLED
        scores: dict[str, dict[str, Any]] = {}
        for name, logits in self.out_of_fold.items():
            by_fold = [log_loss(labels[rows], logits[rows]) for rows in folds]
            scores[name] = {**measure(labels, logits), "fold_log_losses": by_fold}
            if labelled.any():
                scores[name]["test"] = measure(
                    test_labels[labelled], self.test_logits[name][labelled]
                )
        return scores
