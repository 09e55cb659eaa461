"""All that a finished run has found."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd
import pyarrow as pa

from competition.experiments.baselines import Judgement, judged
from competition.inputs import Inputs
from competition.kaggle.final_stack import FinalInputs
from competition.kaggle.prior import Correction
from competition.models.evaluation.metrics import cross_validated, measure, probability
from competition.models.interface import Array
from competition.models.stacking.prior import log_loss_at_rate
from competition.reading.groups import DrawnPairs
from competition.reading.pairs import UNLABELLED, PairTable
from competition.serving.model import Model
from competition.serving.model_files import Scores
from competition.serving.origin import Origin, seen_hashes, training_digest
from competition.serving.scores_file import typed_ids
from competition.serving.search_profile import SearchProfile
from competition.training.stacks import TrainedStack
from competition.training.text_model import TextModel


@dataclass(frozen=True)
class Submission:
    """What a run with test pairs adds."""

    test: PairTable
    inputs: FinalInputs
    stack: TrainedStack
    logits: dict[str, Array]  # each model's, before the correction
    correction: Correction
    drift: dict[str, float]  # how far each input differs between training and test pairs
    likely_leaks: list[str]

    @property
    def probabilities(self) -> Array:
        return probability(self.logits["final_stack"] + self.correction.shifts)


@dataclass(frozen=True)
class Outcome:
    inputs: Inputs
    text: TextModel
    search_profile: SearchProfile
    submission: Submission | None
    contradictions: pd.DataFrame  # among the training labels

    def model(self, device: str) -> Model:
        train = self.inputs.train
        seen = seen_hashes(train, whole_questions=isinstance(train, DrawnPairs))
        origin = Origin(
            "sample"
            if self.inputs.is_sample
            else "quora"
            if self.inputs.recipe.facts.is_quoras
            else "own",
            from_starter=bool(self.inputs.recipe.starter),
            seen=seen,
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
        tables = [result.features.assign(stack=name) for name, result in self.stacks.items()]
        return pd.concat(tables, ignore_index=True)[["stack", "feature", "family", "gain", "shap"]]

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
        rows = {}
        for name, scores in (self.judgement.baselines | self.scores).items():
            rows[name] = {
                "CV log loss": scores["log_loss"],
                "CV accuracy": scores["accuracy"],
                "CV log loss at the test prior": scores.get("log_loss_at_test_prior"),
                "test log loss": scores.get("test", {}).get("log_loss"),
                "test accuracy": scores.get("test", {}).get("accuracy"),
            }
        table = pd.DataFrame.from_dict(rows, orient="index", dtype=float)
        return table.dropna(axis=1, how="all").rename_axis("model")

    @cached_property
    def judgement(self) -> Judgement:
        return judged(self.text, self.inputs.train.labels)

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
            labels = self.submission.test.labels
            known = labels != UNLABELLED
            if known.any():
                for name, logits in self.submission.logits.items():
                    scores[name]["test"] = measure(labels[known], logits[known])
        return scores
