"""The final stack adds the text stack's logit, the user's columns and the question graph."""

import statistics
from dataclasses import dataclass

import numpy as np

from competition.columns.catalogue import GRAPH_FEATURES, extra_features, without
from competition.columns.descriptions import logit_feature
from competition.errors import InputError
from competition.features.arrays import Array, Columns
from competition.inputs import Inputs
from competition.kaggle.drift import column_drift, likely_leaks
from competition.kaggle.question_graph import KnownFeatures, QuestionGraph
from competition.kaggle.score_test import TestPairs
from competition.models.evaluation.fold_checks import are_same_folds
from competition.models.registry import BASE_MODELS
from competition.reading.pairs import PairTable
from competition.runtime.compute import Compute
from competition.training.booster_fit import StackData
from competition.training.text_model import TextModel


@dataclass(frozen=True)
class FinalInputs:
    stack_data: StackData
    test: TestPairs
    test_logits: Columns  # of the base models and the text stack
    test_extra: Columns
    graph: QuestionGraph | None
    leak_suspects: list[str]

    def test_columns(self, rows: Array) -> Columns:
        """Return some test rows' columns beyond the text stack's inputs."""
        whole = self.test_extra | {"text_stack": self.test_logits["text_stack"]}
        columns = {name: values[rows] for name, values in whole.items()}
        return columns | (self.graph.for_test(rows) if self.graph else {})


def find_drift(final: FinalInputs) -> tuple[dict[str, float], list[str]]:
    """Return each input's drift, and the likely leaks. One chunk stands for the test pairs."""
    data = final.stack_data
    train = data.columns()
    test = next(final.test.chunks(final.test_columns)) | final.test_extra | final.test_logits
    own_drift = statistics.median(column_drift(list(final.test_logits), train, test).values())
    drift = column_drift(data.names, train, test)
    sizes = len(data.labels), len(final.test.pairs)
    return drift, likely_leaks(drift, final.leak_suspects, own_drift, sizes)


def final_stack_inputs(
    inputs: Inputs, test_table: PairTable, text: TextModel, compute: Compute
) -> FinalInputs:
    train = inputs.train
    settings = inputs.recipe.settings
    if not all(are_same_folds(folds, text.folds) for _, folds in inputs.extra.from_runs.values()):
        raise InputError(
            "--extra: its `fold` column differs from this run's folds, so its predictions saw "
            "held-out labels. Give both runs the same folds, fold_seed, fold_grouping and --rows. "
            "Or put that column in the training file, and follow it with --columns fold=fold."
        )
    prepared, rule_results = text.inputs.dataset.preparation.table(test_table)
    test = TestPairs(prepared, text.inputs.sources, settings.chunk_rows, compute)
    with compute.stage("test: features and base models"):
        logits = test.score_base_models(list(text.inputs.base_models))
    with compute.stage("test: text stack"):
        logits["text_stack"] = rule_results.applied(test.score_stack(text.stack.stack))

    text_data = text.stack.data
    graph = None
    columns = {name: values[: len(train)] for name, values in text_data.columns().items()}
    columns["text_stack"] = text.stack.out_of_fold
    if settings.graph:
        with compute.stage("graph"):
            graph = QuestionGraph(train, test_table, text.stack.out_of_fold, logits["text_stack"])
            columns |= graph.label_free_columns(np.arange(len(train)))

    before = [*text_data.features, logit_feature("text_stack")]
    after = GRAPH_FEATURES if graph else []
    extra = extra_features(inputs.extra.train, beside=before + after)
    extra_names = [feature.name for feature in extra]
    columns |= dict(zip(extra_names, inputs.extra.train.values(), strict=True))
    test_extra = dict(zip(extra_names, inputs.extra.test.values(), strict=True))

    known = KnownFeatures(graph, text.folds, compute) if graph else None
    features = without(before + extra + after, settings.drop)
    data = StackData(
        features,
        columns,
        train.labels,
        text.folds,
        len(train),
        known,
        start_from=None if text_data.anchor is None else "text_stack",
    )
    # Another run's base models are out of fold by construction. A weak one still drifts far, as
    # averaging its fold models narrows its spread.
    models = [*BASE_MODELS, *settings.cross_encoders]
    trusted = [name for name, (model, _) in inputs.extra.from_runs.items() if model in models]
    suspects = [
        name
        for name, given_name in zip(extra_names, inputs.extra.train, strict=True)
        if name in data.names and given_name not in trusted
    ]
    return FinalInputs(data, test, logits, test_extra, graph, suspects)
