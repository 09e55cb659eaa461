"""The graph of the training and test pairs, as columns of the final stack."""

from functools import cached_property

import numpy as np

from competition.features.arrays import Array, Columns, as_float32, hash_strings
from competition.features.graph import known, predicted, structure
from competition.features.graph.graph import Graph
from competition.models.evaluation.metrics import probability
from competition.reading.pairs import PairTable
from competition.runtime.cache import Cache
from competition.runtime.code_digests import code_digest
from competition.runtime.digests import digest

# Part of the names of the final stack's studies. Change it only when `known` changes its values.
KNOWN_VERSION = "c11e25ac6ab262bd41c82d75"


class QuestionGraph:
    """Its rows are the training pairs and then the test pairs."""

    def __init__(
        self, train: PairTable, test: PairTable, train_logits: Array, test_logits: Array
    ) -> None:
        text_logits = np.append(train_logits, test_logits)
        self.graph = graph = Graph(
            np.append(hash_strings(train.question1), hash_strings(test.question1)),
            np.append(hash_strings(train.question2), hash_strings(test.question2)),
        )
        self.labels = train.labels
        rows = np.arange(len(text_logits))
        self.weights = graph.edge_means(rows, probability(text_logits), 0).astype(np.float32)
        self.structure = structure.Structure(graph)
        self.predicted = predicted.Predicted(graph, self.weights)
        self.key = digest(KNOWN_VERSION, graph.first, graph.second, self.weights)
        self.code = code_digest(known.__name__)

    def unlabelled(self, rows: Array) -> Columns:
        """The structure and predicted families."""
        return as_float32(self.structure.compute(rows) | self.predicted.compute(rows))

    def known_for_training(self, folds: Array, held_out: int | None, cache: Cache) -> Columns:
        return cache.fetch(
            f"known-{digest(self.code, self.key, self.labels, folds, held_out)}",
            lambda: known.by_fold(self.graph, self.weights, self.labels, folds, held_out),
        )

    def for_test(self, test_rows: Array) -> Columns:
        rows = len(self.labels) + test_rows
        return self.unlabelled(rows) | as_float32(self._all_known.compute(rows))

    @cached_property
    def _all_known(self) -> known.Known:
        return known.Known(self.graph, self.weights, np.arange(len(self.labels)), self.labels)
