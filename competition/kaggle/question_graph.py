"""The graph of the training and test pairs, as columns of the final stack."""

from functools import cached_property

import numpy as np
import pyarrow as pa

from competition.features.arrays import Array, Columns, as_float32, hash_strings
from competition.features.graph import direction, from_labels, predicted, structure, wording
from competition.features.graph.graph import Graph
from competition.inputs import RunInputs
from competition.kaggle.score_test import TestScores
from competition.models.evaluation.metrics import probability
from competition.reading.pairs import PairTable
from competition.runtime.compute import Compute
from competition.training.text_model import TextModel


class QuestionGraph:
    """Its rows are the training pairs and then the test pairs."""

    def __init__(
        self, train: PairTable, test: PairTable, train_logits: Array, test_logits: Array
    ) -> None:
        text_logits = np.append(train_logits, test_logits)
        texts = [train.question1, test.question1, train.question2, test.question2]
        hashes = np.concatenate([hash_strings(part) for part in texts])
        self.graph = graph = Graph(*np.split(hashes, 2))
        self.labels = train.labels
        rows = np.arange(len(text_logits))
        self.weights = graph.edge_means(rows, probability(text_logits), 0).astype(np.float32)
        self.structure = structure.Structure(graph)
        self.predicted = predicted.Predicted(graph, self.weights)
        self.direction = direction.Direction(graph)
        self.wording = wording.Wording(graph, pa.chunked_array(texts))
        self.training_columns = self._label_free_columns(np.arange(len(train)))

    def _label_free_columns(self, rows: Array) -> Columns:
        columns = self.structure.compute(rows) | self.predicted.compute(rows)
        return as_float32(columns | self.wording.compute(rows) | self.direction.compute(rows))

    def for_test(self, test_rows: Array) -> Columns:
        rows = len(self.labels) + test_rows
        return self._label_free_columns(rows) | self._from_all_labels.compute(rows)

    def around_training_pairs(self) -> tuple[Graph, Array]:
        """The components that hold a training pair, and their edges' weights.

        No label says anything about the others, which are most of Kaggle's test pairs.
        """
        graph = self.graph
        component_of_row = graph.components(graph.ends)[graph.first]
        rows = np.flatnonzero(np.isin(component_of_row, component_of_row[: len(self.labels)]))
        # The nodes keep their order in the smaller graph, and so the edges do too.
        return Graph(*graph.as_given(rows)), self.weights[graph.edges_among(rows)]

    @cached_property
    def _from_all_labels(self) -> from_labels.FromLabels:
        training_rows = np.arange(len(self.labels))
        return from_labels.FromLabels(self.graph, self.weights, training_rows, self.labels)


def build_graph(
    inputs: RunInputs, text: TextModel, scores: TestScores, compute: Compute
) -> QuestionGraph | None:
    """Join the questions of all pairs, with each edge weighted by the text stack's probability."""
    if not (inputs.test and inputs.recipe.settings.graph):
        return None
    with compute.stage("graph"):
        logits = text.stack.out_of_fold, scores.logits["text_stack"]
        return QuestionGraph(inputs.train, inputs.test, *logits)
