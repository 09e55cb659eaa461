"""The final stack's inputs: the text stack's, its logit, the user's columns and the graph."""

from functools import cached_property

import numpy as np

from competition.catalogue import GRAPH_FEATURES, extra_features, model_features
from competition.digests import code_digest, digest
from competition.run import Run
from competition.scorer import side_by_side
from competition.stages.stacks import StackData
from features.arrays import Array, as_matrix, hash_strings
from features.graph import known, predicted, structure
from features.graph.graph import Graph
from models.metrics import probability


class QuestionGraph:
    """The graph of all pairs. Its rows are the training pairs and then the test pairs."""

    def __init__(self, run: Run, text_logits: Array) -> None:
        self.graph = graph = Graph(
            np.append(hash_strings(run.train.question1), hash_strings(run.test.question1)),
            np.append(hash_strings(run.train.question2), hash_strings(run.test.question2)),
        )
        self.labels = run.train.labels
        rows = np.arange(len(text_logits))
        self.weights = graph.edge_means(rows, probability(text_logits), 0).astype(np.float32)
        self.structure = structure.Structure(graph)
        self.predicted = predicted.Predicted(graph, self.weights)
        self.key = digest(code_digest("features.graph"), graph.first, graph.second, self.weights)

    def unlabelled(self, rows: Array) -> Array:
        """The structure and predicted families."""
        columns = self.structure.compute(rows) | self.predicted.compute(rows)
        return as_matrix(columns, [*structure.MEANINGS, *predicted.MEANINGS])

    def known_for_test(self, rows: Array) -> Array:
        return as_matrix(self._all_known.compute(rows), [*known.MEANINGS])

    @cached_property
    def _all_known(self) -> known.Known:
        return known.Known(self.graph, self.weights, np.arange(len(self.labels)), self.labels)


class FinalInputs:
    def __init__(self, run: Run, text: StackData, train_logits: Array, test_logits: Array) -> None:
        self.run, self.text = run, text
        self.train_logits, self.test_logits = train_logits, test_logits
        logits = np.append(train_logits, test_logits)
        self.graph = QuestionGraph(run, logits) if run.settings.graph else None

    def for_training(self) -> StackData:
        run, graph, real = self.run, self.graph, self.text.real
        labels, folds = self.text.labels[:real], self.text.folds[:real]
        before = self.text.features + model_features(["text_stack"])
        after = GRAPH_FEATURES if graph else []
        features = before + extra_features(run.extra.names, before + after) + after
        parts = [self.text.inputs(None)[:real], self.train_logits, run.extra.train]
        if graph:
            parts += [
                graph.unlabelled(np.arange(real)),
                np.zeros((real, len(known.MEANINGS)), np.float32),
            ]
        matrix = side_by_side(*parts)
        key = digest(matrix, graph and graph.key)

        def inputs(fold: int | None) -> Array:
            """One matrix serves every fold, so use it before asking for the next."""
            if graph:
                entry = run.cache.fetch(
                    f"known-{digest(graph.key, labels, folds, fold)}",
                    lambda: {
                        "matrix": known.by_fold(graph.graph, graph.weights, labels, folds, fold)
                    },
                )
                matrix[:, -len(known.MEANINGS) :] = entry["matrix"]
            return matrix

        return StackData(features, inputs, key, labels, folds, real)

    def for_test(self, rows: Array) -> list[Array]:
        """The columns that follow the text stack's inputs."""
        parts = [self.test_logits[rows], self.run.extra.test[rows]]
        if self.graph:
            graph_rows = self.text.real + rows
            parts += [self.graph.unlabelled(graph_rows), self.graph.known_for_test(graph_rows)]
        return parts
