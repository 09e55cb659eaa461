"""Checks a run's `--extra` columns: are they out of fold, and do their two files agree?"""

from dataclasses import replace

from competition.columns.catalogue import without
from competition.errors import InputError
from competition.inputs import RunInputs
from competition.kaggle.final_stack import FinalColumns
from competition.kaggle.score_test import TestScores
from competition.models.evaluation.fold_checks import are_same_folds
from competition.models.evaluation.members import Reference, fitted_in_sample
from competition.runtime.compute import Compute
from competition.training.stacks import fit_stack
from competition.training.text_model import TextModel


def require_sound_columns(inputs: RunInputs, text: TextModel, test: TestScores) -> None:
    extra = inputs.extra
    if not all(are_same_folds(folds, text.folds) for folds in extra.folds):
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


def columns_in_sample(
    inputs: RunInputs, columns: FinalColumns, text: TextModel, compute: Compute
) -> list[str]:
    """Name the user's columns that alone give half the loss of the final stack without them."""
    data = columns.stack_data
    own = {name: data.fixed_columns[name] for name in columns.test_extra if name in data.names}
    # The text stack's loss is easier to halve. Only if they do is the further stack worth fitting.
    found = fitted_in_sample(own, data.labels, text.stack.out_of_fold)
    if not (found and columns.graph and len(own) < len(data.names)):
        return found
    data = replace(data, features=without(data.features, list(own)))
    with compute.stage("final stack without --extra"):
        plain = fit_stack(data, inputs.recipe.settings.final_stack, inputs.recipe.seed, compute)
    return fitted_in_sample(own, data.labels, plain.out_of_fold)
