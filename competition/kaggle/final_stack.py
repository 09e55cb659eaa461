"""The final stack's inputs: the text stack's, its logit, the user's columns and the graph."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from competition.features.arrays import Array, Columns
from competition.features.graph import known
from competition.kaggle.chunks import Chunks
from competition.kaggle.question_graph import QuestionGraph
from competition.models.stacking.stack import assemble
from competition.reading.extra import Extra
from competition.reading.pairs import PairTable
from competition.runtime.cache import Cache
from competition.runtime.digests import digest
from competition.runtime.services import Services
from competition.scoring.catalogue import GRAPH_FEATURES, Feature, extra_features, model_features
from competition.training.booster_fit import StackData
from competition.training.text_model import TextModel


@dataclass(frozen=True)
class FinalInputs:
    features: list[Feature]
    data: StackData
    test_columns: Callable[[Array], Columns]  # some test rows', beyond the text stack's inputs


def score_text(
    test: PairTable, text: TextModel, chunk_rows: int, services: Services
) -> tuple[Chunks, dict[str, Array]]:
    """The test pairs in chunks, and the base models' and the text stack's logits for them."""
    with services.stopwatch.stage("test: features and base models"):
        chunks = Chunks(test, text.inputs.scorer, chunk_rows, services.cache)
        logits = chunks.score_base_models(services.workers)
    with services.stopwatch.stage("test: text stack"):
        return chunks, logits | {"text_stack": chunks.score_stack("text_stack", text.stack.stack)}


def final_inputs(
    text: TextModel, test_logits: Array, extra: Extra, graph: QuestionGraph | None, cache: Cache
) -> FinalInputs:
    before = text.inputs.features + model_features(["text_stack"])
    after = GRAPH_FEATURES if graph else []
    own = extra_features(extra.train, before + after)
    features = before + own + after
    names = [feature.name for feature in features]

    def renamed(columns: Columns, rows: Array) -> Columns:
        return {new.name: old[rows] for new, old in zip(own, columns.values(), strict=True)}

    real, folds = len(text.folds), text.folds
    fixed = {name: values[:real] for name, values in text.inputs.data.columns(None).items()}
    fixed |= {"text_stack": text.stack.out_of_fold} | renamed(extra.train, np.arange(real))
    fixed |= graph.unlabelled(np.arange(real)) if graph else {}

    def columns(fold: int | None) -> Columns:
        return fixed | (graph.known_for_training(folds, fold, cache) if graph else {})

    def test_columns(rows: Array) -> Columns:
        columns = {"text_stack": test_logits[rows]} | renamed(extra.test, rows)
        return columns | (graph.for_test(rows) if graph else {})

    # The known features vary with the fold, so the graph's key stands for them.
    unknown = dict.fromkeys(known.MEANINGS, np.zeros(real))
    key = digest(assemble(names, unknown | fixed), graph and graph.key)
    labels = text.inputs.data.labels[:real]
    data = StackData(names, columns, key, labels, folds, real, graph.code if graph else "")
    return FinalInputs(features, data, test_columns)
