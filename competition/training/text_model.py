"""The stages that turn labelled pairs into a model, in order."""

from contextlib import nullcontext
from dataclasses import dataclass, replace

from competition.columns import starter
from competition.columns.base_models import FittedSource, WordModel
from competition.columns.catalogue import without
from competition.columns.source import Sources, note_first_looks, rows_for
from competition.models.evaluation.metrics import cross_validated
from competition.models.interface import Array
from competition.models.stacking.gate import Gate
from competition.reading.pairs import PairTable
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
class TextInputs:
    """All that comes before the text stack."""

    dataset: Dataset
    base_models: dict[str, CrossValidated]
    sources: Sources  # fitted, so they make the same columns for any other pairs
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
        count = len(self.folds)
        columns = self.inputs.stack_data.fixed_columns
        logits = {name: columns[name][:count] for name in self.inputs.base_models}
        return logits | {"text_stack": self.stack.out_of_fold}

    def model(self, search_profile: SearchProfile, origin: Origin, device: str) -> Model:
        dataset = self.inputs.dataset
        sources = self.inputs.sources
        scores = {
            name: cross_validated(dataset.labels[: len(self.folds)], logits, self.folds)
            for name, logits in self.out_of_fold.items()
        }
        parts = ModelParts(
            dataset.preparation, sources, self.stack.stack, search_profile, origin, scores
        )
        return Model(parts, device)

    def without_first_fold(self, recipe: Recipe, device: str) -> Model:
        """Return a model that has seen no label of fold 0, for search to be measured with."""
        dataset = self.inputs.dataset
        results = self.inputs.base_models
        sources = self.inputs.sources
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


def train_text_model(pairs: PairTable, recipe: Recipe, compute: Compute) -> TextModel:
    inputs = text_stack_inputs(pairs, recipe, compute)
    with compute.stage("text stack"):
        stack = fit_stack(inputs.stack_data, recipe.settings.text_stack, recipe.seed, compute)
    ruled = inputs.dataset.rule_results.applied(stack.out_of_fold)
    return TextModel(inputs, stack._replace(out_of_fold=ruled))


def text_stack_inputs(pairs: PairTable, recipe: Recipe, compute: Compute) -> TextInputs:
    """Run the loop of `Sources.columns`, except that each source is fitted as it is asked."""
    with compute.stage("corpus and vectors"):
        dataset = build_dataset(pairs, recipe, compute)

    trainer = FoldTrainer(dataset, recipe, compute)
    batch = trainer.batch
    gate = Gate(recipe.settings.shortcut, recipe.settings.gate)
    # The word models go first, as their logits tell the gate which pairs the other sources read.
    with compute.stage("word models"):
        word_models = [source for source in recipe.sources if isinstance(source, WordModel)]
        note_first_looks(batch, trainer.first_looks(word_models))

    fitted = []
    for source in recipe.sources:
        with nullcontext() if isinstance(source, WordModel) else compute.stage(source.name):
            ready, columns = source.fit(batch, rows_for(source, batch, gate), trainer)
        fitted.append(ready)
        batch.found.update(columns)

    features = [one for source in fitted for one in source.features if one.name in batch.found]
    data = StackData(
        without(features, recipe.settings.drop),
        batch.found,
        dataset.labels,
        dataset.folds,
        dataset.labelled_count,
        start_from=starter.LOGIT if recipe.starter else None,
    )
    return TextInputs(dataset, trainer.results, Sources(fitted, gate, dataset.lexicon), data)
