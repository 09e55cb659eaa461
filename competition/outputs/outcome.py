"""All that a finished run has found."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from competition.inputs import RunInputs
from competition.kaggle.final_stack import FinalColumns
from competition.kaggle.prior import Correction
from competition.models.evaluation.metrics import (
    cross_validated,
    measure,
    probability,
    second_measure,
)
from competition.models.interface import Array
from competition.models.stacking.prior import log_loss_at_rate
from competition.outputs.baselines import Judgement, judged
from competition.outputs.leaks import Leaks, leak_warnings
from competition.reading.labels import UNLABELLED
from competition.reading.pairs import PairTable
from competition.runtime.log import warn
from competition.serving.model import Model
from competition.serving.model_files import Scores
from competition.serving.origin import Origin, is_seen, seen_hashes, training_digest
from competition.serving.scores_file import typed_ids
from competition.serving.search_profile import SearchProfile
from competition.training.network_checks import learned_nothing_warning
from competition.training.stacks import TrainedStack
from competition.training.text_model import TextModel


@dataclass(frozen=True)
class Submission:
    """What a run with test pairs adds."""

    test: PairTable
    columns: FinalColumns
    stack: TrainedStack
    logits: dict[str, Array]  # each model's, before the correction
    correction: Correction
    probabilities: Array  # as submitted
    drift: dict[str, float]  # how far each input differs between training and test pairs
    in_sample: list[str]  # the user's columns that seem to have seen the training labels


def input_leaks(inputs: RunInputs) -> Leaks:
    """Return those that are known before any training."""
    recipe = inputs.recipe
    pseudo_labelled = 0.0
    if (added := inputs.train_only) and inputs.test:
        # A copy of a training pair is kept from the fit that holds that out, wherever else it is.
        is_test_pair = is_seen(added.pairs, seen_hashes(inputs.test))
        is_test_pair &= ~is_seen(added.pairs, inputs.training_pairs)
        # A row that names its parents has its label from them, whatever else it is.
        for _, rows in added.by_file():
            if len(rows := rows[~added.names_a_parent[rows]]):
                pseudo_labelled = max(pseudo_labelled, float(is_test_pair[rows].mean()))
    starter_on_quora = recipe.facts.is_quoras and bool(recipe.starter)
    return Leaks(len(inputs.train), inputs.split_copies, starter_on_quora, pseudo_labelled)


@dataclass(frozen=True)
class Outcome:
    inputs: RunInputs
    text: TextModel
    search_profile: SearchProfile
    submission: Submission | None
    contradictions: pd.DataFrame  # among the training labels

    def model(self, device: str) -> Model:
        train = self.inputs.train
        origin = Origin(
            "sample"
            if self.inputs.is_sample
            else "quora"
            if self.inputs.recipe.facts.is_quoras
            else "own",
            from_starter=bool(self.inputs.recipe.starter),
            seen=self.inputs.learned_pairs,
            rows=training_digest(train),
        )
        return self.text.model(self.search_profile, origin, device)

    @property
    def last_stack(self) -> TrainedStack:
        return (self.submission or self.text).stack

    @property
    def stacks(self) -> dict[str, TrainedStack]:
        final = {"final_stack": self.submission.stack} if self.submission else {}
        return {"text_stack": self.text.stack} | final

    @property
    def out_of_fold(self) -> dict[str, Array]:
        return self.text.out_of_fold | {name: one.out_of_fold for name, one in self.stacks.items()}

    @property
    def importance(self) -> pd.DataFrame:
        """The content of `importance.csv`: each feature's figures, and then its family's."""
        of_family = {
            "permuted": "family_permuted",
            "permuted_error": "family_error",
            "is_clear": "family_is_clear",
        }
        tables = [
            result.importance.features.assign(stack=name).merge(
                result.importance.families[["family", *of_family]], how="left"
            )
            for name, result in self.stacks.items()
        ]
        table = pd.concat(tables, ignore_index=True)
        return table[["stack", "feature", "family", "gain", "shap", *of_family]].rename(
            columns=of_family
        )

    @property
    def shap_table(self) -> pa.Table:
        """The content of `shap.parquet`: a row for each stack, explained pair and feature."""
        ids = typed_ids(self.inputs.train.ids)
        tables = []
        for name, stack in self.stacks.items():
            *_, values, effects, base = stack.importance
            pairs, features = np.indices(values.shape).reshape(2, -1)
            rows = values.index.to_numpy()[pairs]
            columns = {
                "stack": pa.repeat(name, len(rows)),
                "id": ids.take(rows),
                "fold": self.text.folds[rows],
                "base": base[pairs],
                "feature": pa.array(stack.data.names).take(features),
                "value": values.to_numpy().ravel(),
                "effect": effects.to_numpy().ravel(),
            }
            tables.append(pa.table(columns))
        return pa.concat_tables(tables)

    @property
    def out_of_fold_table(self) -> pd.DataFrame:
        """The content of `oof.parquet`."""
        train = self.inputs.train
        keys = {"id": typed_ids(train.ids), "fold": self.text.folds, "is_duplicate": train.labels}
        chances = {name: probability(logits) for name, logits in self.out_of_fold.items()}
        table: pd.DataFrame = pa.table(keys | chances).to_pandas()
        return table

    @property
    def score_table(self) -> pd.DataFrame:
        """The main scores of each baseline and model, for people to read."""
        scores = self.judgement.baselines | self.scores
        in_training = second_measure(self.inputs.train.labels)
        in_test = (
            second_measure(self.inputs.test.labels[self.scored_test_rows])
            if self.inputs.test
            else "accuracy"
        )
        rows = {
            name: {
                "CV log loss": one["log_loss"],
                f"CV {in_training.replace('_', ' ')}": one[in_training],
                "CV log loss at the test prior": one.get("log_loss_at_test_prior"),
                "test log loss": one.get("test", {}).get("log_loss"),
                f"test {in_test.replace('_', ' ')}": one.get("test", {}).get(in_test),
            }
            for name, one in scores.items()
        }
        table = pd.DataFrame.from_dict(rows, orient="index", dtype=float)
        return table.dropna(axis=1, how="all").rename_axis("model")

    @cached_property
    def leaks(self) -> Leaks:
        found = input_leaks(self.inputs)
        return found._replace(in_sample=self.submission.in_sample) if self.submission else found

    @property
    def warnings(self) -> list[str]:
        """Why the scores should not be trusted, or are poorer than they could be."""
        found = leak_warnings(self.leaks, "this run")
        found += [
            learned_nothing_warning(name, self.inputs.recipe)
            for name, result in self.text.first_level.base_models.items()
            if result.is_constant and result.training_curves  # only a network has those
        ]
        return found if self.judgement.beats_all else [*found, self.judgement.verdict]

    @cached_property
    def scored_test_rows(self) -> Array:
        """The labelled test pairs that are not in the training file, if they have both labels."""
        test = self.inputs.test
        if test is None or (test.labels == UNLABELLED).all():
            return np.empty(0, int)
        rows = np.flatnonzero(
            (test.labels != UNLABELLED) & ~is_seen(test, self.inputs.training_pairs)
        )
        labels = np.unique(test.labels[rows])
        if len(labels) == 2:
            return rows
        reason = (
            f"their labels are all {labels[0]}" if len(labels) else "the models have seen them all"
        )
        warn(f"The test pairs get no scores, as {reason}. Scores need new pairs of both classes.")
        return rows[:0]

    @cached_property
    def judgement(self) -> Judgement:
        return judged(self.text, self.inputs.train)

    @cached_property
    def scores(self) -> Scores:
        """Each model's cross-validated figures, with those on the test file if it has labels."""
        scores = {
            name: cross_validated(self.inputs.train.labels, logits, self.text.folds)
            for name, logits in self.out_of_fold.items()
        }
        if self.submission:
            if test_rate := self.submission.correction.test_rate:
                for name, logits in self.out_of_fold.items():
                    loss = log_loss_at_rate(self.inputs.train.labels, logits, test_rate)
                    scores[name]["log_loss_at_test_prior"] = loss
            if len(rows := self.scored_test_rows):
                for name, logits in self.submission.logits.items():
                    corrected = logits + self.submission.correction.shifts
                    scores[name]["test"] = measure(
                        self.submission.test.labels[rows], corrected[rows]
                    )
        return scores
