"""The stages that turn labelled pairs into a model, in order."""

from dataclasses import dataclass, replace
from functools import partial

from competition.models.evaluation.metrics import cross_validated
from competition.models.interface import Array
from competition.models.stacking.stack import assemble
from competition.reading.pairs import PairTable
from competition.runtime.digests import digest
from competition.runtime.services import Services
from competition.scoring.catalogue import ENCODER_FEATURES, TEXT_FEATURES, Feature, model_features
from competition.scoring.model import Model
from competition.scoring.scorer import InputScorer
from competition.scoring.search_profile import SearchProfile
from competition.training.base_models import BaseResult, scoring_fits, train_base_models
from competition.training.booster_fit import StackData
from competition.training.encoder_features import encoder_features
from competition.training.recipe import Recipe
from competition.training.retrieval import learn_retrieval
from competition.training.stacks import StackResult, fit_stack
from competition.training.training_set import TrainingSet, training_features, training_set


@dataclass(frozen=True)
class TextInputs:
    """All that comes before the text stack."""

    training: TrainingSet
    base: dict[str, BaseResult]
    scorer: InputScorer  # makes the same columns for any other pairs
    features: list[Feature]
    data: StackData


@dataclass(frozen=True)
class TextModel:
    inputs: TextInputs
    stack: StackResult
    retrieval: SearchProfile

    @property
    def folds(self) -> Array:
        return self.inputs.data.folds[: self.inputs.data.labelled_count]

    @property
    def out_of_fold(self) -> dict[str, Array]:
        base = {name: one.out_of_fold[: len(self.folds)] for name, one in self.inputs.base.items()}
        return base | {"text_stack": self.stack.out_of_fold}

    def model(self, device: str) -> Model:
        labels = self.inputs.data.labels[: len(self.folds)]
        scores = {
            name: cross_validated(labels, logits, self.folds)
            for name, logits in self.out_of_fold.items()
        }
        return Model(
            replace(self.inputs.scorer, device=device), self.stack.stack, scores, self.retrieval
        )


def train_text_model(pairs: PairTable, recipe: Recipe, services: Services) -> TextModel:
    inputs, settings = text_inputs(pairs, recipe, services), recipe.settings.text_stack
    with services.stopwatch.stage("text stack"):
        stack = fit_stack(inputs.data, inputs.features, settings, recipe.seed, services)
    with services.stopwatch.stage("retrieval"):
        # Fits are in the order of their folds.
        fits = {name: one.fits[: recipe.settings.seeds] for name, one in inputs.base.items()}
        scorer, blind = (
            replace(inputs.scorer, fits=fits, device=services.device),
            stack.fold_stacks[0],
        )
        model = partial(Model, scorer, blind, {}, SearchProfile())
        key = digest(scorer.part_keys(), blind.content)
        retrieval = learn_retrieval(
            pairs, inputs.data.folds[: len(pairs)], model, key, recipe, services
        )
    return TextModel(inputs, stack, retrieval)


def text_inputs(pairs: PairTable, recipe: Recipe, services: Services) -> TextInputs:
    stage = services.stopwatch.stage
    with stage("corpus and vectors"):
        training = training_set(pairs, recipe, services.cache)
    with stage("features and base models"):
        # Not on a thread: their key parses source, as PyTorch does outside the digests' lock.
        columns = training_features(training, services.cache)
        base, look = train_base_models(training, recipe, services)
        columns = columns | {name: one.out_of_fold for name, one in base.items()}

    if recipe.encoder:
        with stage("encoder"):
            columns |= encoder_features(training.pairs, look, recipe.encoder.weights, services)

    features = TEXT_FEATURES + ENCODER_FEATURES * bool(recipe.encoder) + model_features(base)
    names = [feature.name for feature in features]
    key = digest(assemble(names, columns))
    data = StackData(
        names, lambda fold: columns, key, training.labels, training.folds, training.labelled_count
    )
    fits = {name: scoring_fits(recipe, name, result.fits) for name, result in base.items()}
    settings, device = recipe.settings, services.worker_device
    scorer = InputScorer(
        training.lexicon, settings.of_models(), fits, device, recipe.encoder, settings.shortcut
    )
    return TextInputs(training, base, scorer, features, data)
