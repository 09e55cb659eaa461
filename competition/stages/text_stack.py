"""The text stack's inputs."""

from competition.catalogue import TEXT_FEATURES, model_features
from competition.digests import digest
from competition.scorer import side_by_side
from competition.stages.base_models import BaseResult
from competition.stages.stacks import StackData
from competition.stages.training_set import TrainingSet
from features.arrays import Array


def text_stack_data(
    training: TrainingSet, features: Array, base: dict[str, BaseResult]
) -> StackData:
    inputs = side_by_side(features, *(result.out_of_fold for result in base.values()))
    catalogue = TEXT_FEATURES + model_features(base)
    return StackData(
        catalogue,
        lambda fold: inputs,
        digest(inputs),
        training.labels,
        training.folds,
        training.real,
    )
