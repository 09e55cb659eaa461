"""Goes through a run's stages as far as a stack's inputs, for `tune` and the feature matrix."""

from competition.errors import InputError
from competition.inputs import RunInputs
from competition.kaggle.extra_checks import require_sound_columns
from competition.kaggle.final_stack import FinalColumns, join_columns
from competition.kaggle.question_graph import build_graph
from competition.kaggle.score_test import score_test_pairs
from competition.runtime.compute import Compute
from competition.training.booster_fit import StackData
from competition.training.text_model import fit_first_level, train_text_model


def stack_data(stack: str, inputs: RunInputs, compute: Compute) -> StackData:
    if stack == "text_stack":
        return fit_first_level(inputs.train, inputs.train_only, inputs.recipe, compute).stack_data
    return final_columns(inputs, compute).stack_data


def final_columns(inputs: RunInputs, compute: Compute) -> FinalColumns:
    if inputs.test is None:
        raise InputError("The final stack needs test pairs. Pass --test, or --stack text.")
    text = train_text_model(inputs.train, inputs.train_only, inputs.recipe, compute)
    scores = score_test_pairs(inputs.test, text, inputs.recipe.settings.chunk_rows, compute)
    require_sound_columns(inputs, text, scores)
    graph = build_graph(inputs, text, scores, compute)
    return join_columns(inputs, text, scores, graph, compute)
