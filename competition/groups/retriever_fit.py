"""Tunes the retriever on groups of questions: the job that workers run."""

from typing import NamedTuple

from competition.models.interface import Array, Context, Weights
from competition.models.pretrained import retriever
from competition.reading.groups import Grouped
from competition.runtime.jobs import Task
from competition.runtime.workers import sole_use_of_gpu


class RetrieverData(NamedTuple):
    settings: retriever.Settings
    weights: Weights
    grouped: Grouped
    vectors: Array  # of the questions, by the untuned retriever
    seed: int


def tune_retriever(data: RetrieverData, rows: Array, task: Task) -> Weights:
    context = Context(
        vectors=data.vectors[rows],
        seed=data.seed,
        device=task.device,
        on_progress=task.on_progress,
        checkpoint=task.checkpoint,
        sole_use_of_device=sole_use_of_gpu,
    )
    texts = data.grouped.questions.take(rows)
    groups = data.grouped.groups[rows]
    return retriever.tune(data.settings, data.weights, texts, groups, context)
