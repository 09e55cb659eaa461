"""The stages that turn labelled pairs into a model, in order."""

from dataclasses import dataclass, replace

import numpy as np

from competition.columns import starter
from competition.columns.base_models import CrossEncoder, FittedSource
from competition.columns.catalogue import without
from competition.columns.jobs import TrainingJob, needs_of, run_training_job
from competition.columns.source import ColumnSource, SourceBatch
from competition.columns.sources import Sources, note_first_looks, rows_for
from competition.models.evaluation.metrics import cross_validated
from competition.models.interface import Array, Columns
from competition.models.stacking.gate import Gate
from competition.reading.pairs import PairTable
from competition.reading.train_only import TrainOnly
from competition.runtime.compute import Compute
from competition.serving.model import Model
from competition.serving.model_files import ModelParts
from competition.serving.origin import Origin
from competition.serving.search_profile import SearchProfile
from competition.training.booster_fit import StackData
from competition.training.cross_encoders import train_cross_encoder
from competition.training.cross_validation import CrossValidated, cross_validate, fold_data
from competition.training.dataset import Dataset, build_dataset
from competition.training.network_checks import warn_of_cut_pairs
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
        warn_of_cut_pairs(dataset.pairs.take(np.arange(dataset.labelled_count)), recipe)
    batch = SourceBatch(dataset.corpus, dataset.lexicon, compute.device)

    # The word models go first, as their logits tell the gate which pairs the other sources read.
    with compute.stage("word models"):
        results = cross_validate(recipe.word_models, fold_data(dataset, recipe), recipe, compute)
    note_first_looks(batch, {name: result.out_of_fold for name, result in results.items()})
    by_name: dict[str, ColumnSource] = {
        model.name: replace(model, fits=results[model.name].fits) for model in recipe.word_models
    }

    # Then come the hand-crafted features, the encoder and the cross-encoders.
    gate = Gate(recipe.settings.shortcut, recipe.settings.gate)
    for source in recipe.other_sources:
        with compute.stage(source.name):
            rows = rows_for(source, batch, gate)
            if isinstance(source, CrossEncoder):
                source, result = train_cross_encoder(source, rows, dataset, recipe, compute)
                results[source.name] = result
                batch.found.update(source.training_columns(result.out_of_fold, batch, rows))
            else:
                batch.found.update(_label_free_columns(source, batch, rows, compute))
        by_name[source.name] = source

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
    return FirstLevel(dataset, results, Sources(fitted, gate, dataset.lexicon), data)


def _label_free_columns(
    source: ColumnSource, batch: SourceBatch, rows: Array, compute: Compute
) -> Columns:
    """A source that learns nothing from the labels needs no folds."""
    assert batch.lexicon
    jobs = [TrainingJob.of(batch, source, rows, part) for part in source.jobs(batch)]
    needs = needs_of([source], max(len(job.rows) for job in jobs))
    parts = list(compute.map(source.name, run_training_job, (source, batch.lexicon), jobs, needs))
    return {
        name: np.concatenate([part[name] for part in parts], dtype=np.float32) for name in parts[0]
    }
