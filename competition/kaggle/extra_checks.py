"""Checks a run's `--extra` columns: are they out of fold, and do their two files agree?"""

import statistics
from dataclasses import replace

from competition.columns.catalogue import without
from competition.errors import InputError
from competition.inputs import RunInputs
from competition.kaggle.drift import TOO_GOOD, column_drift, likely_leaks
from competition.kaggle.final_stack import FinalColumns
from competition.kaggle.score_test import TestScores
from competition.models.evaluation.fold_checks import are_same_folds
from competition.models.evaluation.members import Reference
from competition.models.evaluation.metrics import log_loss
from competition.models.registry import BASE_MODELS
from competition.runtime.compute import Compute
from competition.training.stacks import TrainedStack, fit_stack
from competition.training.text_model import TextModel

# The loss without the user's columns is at most a little over the text stack's, so measuring it
# takes a further stack only below this.
WORTH_MEASURING = 0.6  # of the text stack's loss
LEADING = 0.25  # of the largest mean effect on the logit


def require_sound_columns(inputs: RunInputs, text: TextModel, test: TestScores) -> None:
    extra = inputs.extra
    if not all(are_same_folds(folds, text.folds) for _, folds in extra.from_runs.values()):
        raise InputError(
            "--extra: its `fold` column differs from this run's folds, so its predictions saw "
            "held-out labels. Give both runs the same folds, fold_seed, fold_grouping and --rows. "
            "Or put that column in the training file, and follow it with --columns fold=fold."
        )
    if inputs.options.trust_extra or not extra.train:
        return
    reference = Reference(inputs.train.labels, text.stack.out_of_fold, test.logits["text_stack"])
    for name in extra.train:
        if evidence := reference.lost_relation(extra.train[name], extra.test[name]):
            raise InputError(
                f"{extra.test_sources[name]}: the column {name!r} {evidence}. Check that its "
                "values belong to their ids. To use it as it is, pass --trust-extra."
            )


def find_drift(columns: FinalColumns) -> dict[str, float]:
    """Return each input's drift. One chunk stands for the test pairs."""
    data = columns.stack_data
    test = next(columns.test.chunked.chunks(columns.test_columns))
    return column_drift(data.names, data.columns(), test | columns.test_extra | columns.test.logits)


def drifting_columns(
    inputs: RunInputs, columns: FinalColumns, drift: dict[str, float]
) -> list[str]:
    """Name the user's columns that change on the test pairs as a column made in sample does."""
    data = columns.stack_data
    logits = columns.test.logits
    own_drift = statistics.median(column_drift(list(logits), data.columns(), logits).values())
    sizes = len(data.labels), len(columns.test.chunked.pairs)
    suspects = _suspects(inputs, columns)
    far = likely_leaks(drift, suspects, own_drift, sizes)
    reference = Reference(data.labels, data.fixed_columns["text_stack"], logits["text_stack"])

    def leaks(name: str) -> bool:
        sides = data.fixed_columns[name], columns.test_extra[name]
        has_drifted = name in far and not reference.keeps_its_means(*sides)
        return has_drifted or bool(reference.pulled_by_labels(*sides))

    return list(filter(leaks, suspects))


def columns_too_good(
    inputs: RunInputs, columns: FinalColumns, stack: TrainedStack, text: TextModel, compute: Compute
) -> list[str]:
    """If the user's columns halve the final stack's loss, name those that do most for it."""
    labels = inputs.train.labels
    suspects = _suspects(inputs, columns)
    loss = log_loss(labels, stack.out_of_fold)
    if not suspects or loss > WORTH_MEASURING * log_loss(labels, text.stack.out_of_fold):
        return []
    plain = text.stack
    if columns.graph and len(suspects) < len(stack.data.names):
        data = replace(stack.data, features=without(stack.data.features, suspects))
        with compute.stage("final stack without --extra"):
            plain = fit_stack(data, inputs.recipe.settings.final_stack, inputs.recipe.seed, compute)
    if loss >= TOO_GOOD * log_loss(labels, plain.out_of_fold):
        return []
    effects = stack.features.set_index("feature")["shap"][suspects]
    return list(effects.index[effects >= LEADING * effects.max()])


def _suspects(inputs: RunInputs, columns: FinalColumns) -> list[str]:
    """Another run's base models are out of fold by construction. A weak one still drifts far, as
    averaging its fold models narrows its spread.
    """
    models = [*BASE_MODELS, *inputs.recipe.settings.cross_encoders]
    trusted = [name for name, (model, _) in inputs.extra.from_runs.items() if model in models]
    return [
        name
        for name, given_name in zip(columns.test_extra, inputs.extra.train, strict=True)
        if name in columns.stack_data.names and given_name not in trusted
    ]
