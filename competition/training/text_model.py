"""The stages that turn labelled pairs into a model, in order."""

from dataclasses import dataclass, replace

from competition.columns import starter
from competition.columns.base_models import FittedSource
from competition.columns.catalogue import without
from competition.columns.source import ColumnSource
from competition.columns.sources import Sources, rows_for
from competition.models.evaluation.metrics import cross_validated
from competition.models.interface import Array
from competition.models.stacking.gate import Gate
from competition.reading.pairs import PairTable
from competition.reading.train_only import TrainOnly
from competition.runtime.compute import Compute
from competition.serving.model import Model
from competition.serving.model_files import ModelParts
from competition.serving.origin import Origin
from competition.serving.search_profile import SearchProfile
from competition.training.booster_fit import StackData
from competition.training.cross_validation import CrossValidated, FoldTrainer
from competition.training.dataset import Dataset, build_dataset
from competition.training.recipe import Recipe
from competition.training.stacks import TrainedStack, fit_stack


@dataclass(frozen=True)
class FirstLevel:
    """The features and the base models, which the text stack learns from."""

    dataset: Dataset
    base_models: dict[str, CrossValidated]
    sources: Sources  # fitted, so they make the same columns for any other pairs
    stack_data: StackData


@dataclass(frozen=True)
class TextModel:
    first_level: FirstLevel
    stack: TrainedStack

    @property
    def folds(self) -> Array:
        """The fold of each of the user's pairs."""
        return self.first_level.dataset.folds[: self.first_level.dataset.labelled_count]

    @property
    def out_of_fold(self) -> dict[str, Array]:
        count = len(self.folds)
        columns = self.first_level.stack_data.fixed_columns
        logits = {name: columns[name][:count] for name in self.first_level.base_models}
        return logits | {"text_stack": self.stack.out_of_fold}

    def model(self, search_profile: SearchProfile, origin: Origin, device: str) -> Model:
        dataset = self.first_level.dataset
        sources = self.first_level.sources
        labels = dataset.labels[: dataset.labelled_count]
        scores = {
            name: cross_validated(labels, logits, self.folds)
            for name, logits in self.out_of_fold.items()
        }
        parts = ModelParts(
            dataset.preparation,
            sources,
            self.stack.stack,
            search_profile,
            origin,
            scores,
            float(labels.mean()),
        )
        return Model(parts, device)

    def without_first_fold(self, recipe: Recipe, device: str) -> Model:
        """Return a model that has seen no label of fold 0, for search to be measured with."""
        dataset = self.first_level.dataset
        results = self.first_level.base_models
        sources = self.first_level.sources
        listed = [
            replace(source, fits=results[source.name].fits[: recipe.settings.seeds])
            if isinstance(source, FittedSource)
            else source
            for source in sources.listed
        ]
        profile = recipe.starter.search_profile if recipe.starter else SearchProfile()
        origin = Origin("own", from_starter=bool(recipe.starter))
        stack = self.stack.fold_stacks[0]
        parts = ModelParts(
            dataset.preparation, replace(sources, listed=listed), stack, profile, origin
        )
        return Model(parts, device)


def train_text_model(
    pairs: PairTable, train_only: TrainOnly | None, recipe: Recipe, compute: Compute
) -> TextModel:
    first_level = fit_first_level(pairs, train_only, recipe, compute)
    with compute.stage("text stack"):
        stack = fit_stack(first_level.stack_data, recipe.settings.text_stack, recipe.seed, compute)
    ruled = first_level.dataset.rule_results.applied(stack.out_of_fold)
    return TextModel(first_level, stack._replace(out_of_fold=ruled))


def fit_first_level(
    pairs: PairTable, train_only: TrainOnly | None, recipe: Recipe, compute: Compute
) -> FirstLevel:
    """Fit each column source, and collect its out-of-fold columns."""
    with compute.stage("corpus and vectors"):
        dataset = build_dataset(pairs, train_only, recipe, compute)
    trainer = FoldTrainer(dataset, recipe, compute)
    batch = trainer.batch

    # The word models go first, as their logits tell the gate which pairs the other sources read.
    with compute.stage("word models"):
        word_models = trainer.train_word_models(recipe.word_models)
    by_name: dict[str, ColumnSource] = {model.name: model for model in word_models}

    # Then come the hand-crafted features, the encoder and the cross-encoders.
    gate = Gate(recipe.settings.shortcut, recipe.settings.gate)
    for source in recipe.other_sources:
        with compute.stage(source.name):
            by_name[source.name], columns = source.fit(
                batch, rows_for(source, batch, gate), trainer
            )
        batch.found.update(columns)

    fitted = [by_name[source.name] for source in recipe.sources]
    features = [one for source in fitted for one in source.features if one.name in batch.found]
    data = StackData(
        without(features, recipe.settings.drop),
        batch.found,
        dataset.labels,
        dataset.folds,
        dataset.labelled_count,
        start_from=starter.LOGIT if recipe.starter else None,
    )
    return FirstLevel(dataset, trainer.results, Sources(fitted, gate, dataset.lexicon), data)
