"""The final stack adds the text stack's logit, the user's columns and the question graph."""

from dataclasses import dataclass

from competition.columns.catalogue import GRAPH_FEATURES, extra_features, without
from competition.columns.descriptions import logit_feature
from competition.features.arrays import Array, Columns
from competition.inputs import RunInputs
from competition.kaggle.known import LabelledGraph, known_features
from competition.kaggle.question_graph import QuestionGraph
from competition.kaggle.score_test import TestScores
from competition.runtime.compute import Compute
from competition.training.booster_fit import StackData
from competition.training.text_model import TextModel


@dataclass(frozen=True)
class FinalColumns:
    """The final stack's inputs, for the training pairs and for the test pairs."""

    stack_data: StackData
    test: TestScores
    test_extra: Columns  # the user's columns, in their order, under their names in the stack
    graph: QuestionGraph | None

    def test_columns(self, rows: Array) -> Columns:
        """Return some test rows' columns beyond the text stack's inputs."""
        whole = self.test_extra | {"text_stack": self.test.logits["text_stack"]}
        columns = {name: values[rows] for name, values in whole.items()}
        return columns | (self.graph.for_test(rows) if self.graph else {})


def join_columns(
    inputs: RunInputs,
    text: TextModel,
    test: TestScores,
    graph: QuestionGraph | None,
    compute: Compute,
) -> FinalColumns:
    train = inputs.train
    text_data = text.stack.data
    columns = {name: values[: len(train)] for name, values in text_data.columns().items()}
    columns["text_stack"] = text.stack.out_of_fold
    columns |= graph.training_columns if graph else {}

    before = [*text_data.features, logit_feature("text_stack")]
    after = GRAPH_FEATURES if graph else []
    extra = extra_features(inputs.extra.train, beside=before + after)
    extra_names = [feature.name for feature in extra]
    columns |= dict(zip(extra_names, inputs.extra.train.values(), strict=True))
    test_extra = dict(zip(extra_names, inputs.extra.test.values(), strict=True))

    known = {}
    if graph:
        with compute.stage("graph: features from labels"):
            labelled = LabelledGraph(*graph.around_training_pairs(), train.labels, text.folds)
            known = known_features(labelled, compute)

    data = StackData(
        without(before + extra + after, inputs.recipe.settings.drop),
        columns,
        train.labels,
        text.folds,
        len(train),
        label_features=known,
        start_from=None if text_data.anchor is None else "text_stack",
    )
    return FinalColumns(data, test, test_extra, graph)
