"""The stages that turn labelled pairs into a model, in order."""

from dataclasses import dataclass, replace

from competition.features.bags import forget_views
from competition.features.text import text_features
from competition.models.evaluation.metrics import cross_validated
from competition.models.interface import Array
from competition.reading.pairs import PairTable
from competition.runtime.compute import Compute
from competition.scoring.catalogue import (
    ENCODER_FEATURES,
    STARTER_FEATURES,
    TEXT_FEATURES,
    TRANSFORMER_CHANGE,
    model_features,
    without,
)
from competition.scoring.model import Model
from competition.scoring.scorer import BaseScorer
from competition.scoring.search_profile import SearchProfile
from competition.training.booster_fit import StackData
from competition.training.cross_validation import CrossValidated, scoring_fits, train_base_models
from competition.training.dataset import Dataset, build_dataset
from competition.training.encoder_features import encoder_features, starter_features
from competition.training.recipe import Recipe
from competition.training.stacks import TrainedStack, fit_stack


@dataclass(frozen=True)
class TextInputs:
    """All that comes before the text stack."""

    dataset: Dataset
    base_models: dict[str, CrossValidated]
    scorer: BaseScorer  # makes the same columns for any other pairs
    stack_data: StackData


@dataclass(frozen=True)
class TextModel:
    inputs: TextInputs
    stack: TrainedStack

    @property
    def folds(self) -> Array:
        """The fold of each of the user's pairs."""
        return self.inputs.dataset.folds[: self.inputs.dataset.labelled_count]

    @property
    def out_of_fold(self) -> dict[str, Array]:
        count, base_models = len(self.folds), self.inputs.base_models
        logits = {name: result.out_of_fold[:count] for name, result in base_models.items()}
        return logits | {"text_stack": self.stack.out_of_fold}

    def model(self, search_profile: SearchProfile, seen: Array, device: str) -> Model:
        labels = self.inputs.dataset.labels[: len(self.folds)]
        scores = {
            name: cross_validated(labels, logits, self.folds)
            for name, logits in self.out_of_fold.items()
        }
        scorer = replace(self.inputs.scorer, device=device)
        return Model(
            scorer, self.stack.stack, scores, search_profile, seen, self.inputs.dataset.preparation
        )

    def without_first_fold(self, seeds: int, device: str) -> Model:
        """Return a model that has seen no label of fold 0, for search to be measured with."""
        fits = {name: result.fits[:seeds] for name, result in self.inputs.base_models.items()}
        scorer = replace(self.inputs.scorer, fits=fits, device=device)
        return Model(
            scorer,
            self.stack.fold_stacks[0],
            {},
            SearchProfile(),
            None,
            self.inputs.dataset.preparation,
        )


def train_text_model(pairs: PairTable, recipe: Recipe, compute: Compute) -> TextModel:
    inputs = text_stack_inputs(pairs, recipe, compute)
    with compute.stage("text stack"):
        stack = fit_stack(inputs.stack_data, recipe.settings.text_stack, recipe.seed, compute)
    ruled = inputs.dataset.rulings.applied(stack.out_of_fold)
    return TextModel(inputs, stack._replace(out_of_fold=ruled))


def text_stack_inputs(pairs: PairTable, recipe: Recipe, compute: Compute) -> TextInputs:
    with compute.stage("corpus and vectors"):
        dataset = build_dataset(pairs, recipe, compute)

    with compute.stage("features and base models"):
        columns = compute.cached("features", text_features, dataset.corpus, dataset.lexicon)
        forget_views(dataset.corpus)
        base_models, cascade, gate = train_base_models(dataset, recipe, compute)
        columns |= {name: result.out_of_fold for name, result in base_models.items()}

    features = list(TEXT_FEATURES)
    if recipe.encoder:
        features += ENCODER_FEATURES
        with compute.stage("encoder"):
            columns |= encoder_features(dataset.pairs, cascade, recipe.encoder.weights, compute)

    if recipe.starter:
        features += STARTER_FEATURES
        with compute.stage("starter"):
            columns |= starter_features(dataset.pairs, gate, recipe.starter, compute)
    features += model_features(base_models)
    if recipe.backbones and not gate.uncertain_mask.all():
        features += [TRANSFORMER_CHANGE]
        columns[TRANSFORMER_CHANGE.name] = columns["transformer"] - cascade.first_look
    scorer = BaseScorer(
        lexicon=dataset.lexicon,
        settings=recipe.settings.of_models(),
        fits={name: scoring_fits(name, result, recipe) for name, result in base_models.items()},
        device=compute.worker_device,
        encoder=recipe.encoder,
        shortcut=recipe.settings.shortcut,
        gate=recipe.settings.gate,
        starter=recipe.starter,
    )
    data = StackData(
        without(features, recipe.settings.drop),
        columns,
        dataset.labels,
        dataset.folds,
        dataset.labelled_count,
        start_from="starter" if recipe.starter else None,
    )
    return TextInputs(dataset, base_models, scorer, data)
