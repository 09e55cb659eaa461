"""Goes through a run's stages as far as a stack's inputs, for `tune` and the feature matrix."""

from competition.errors import InputError
from competition.inputs import RunInputs
from competition.kaggle.final_stack import FinalColumns
from competition.pipeline import final_columns
from competition.runtime.compute import Compute
from competition.training.booster_fit import StackData
from competition.training.text_model import fit_first_level, train_text_model


def stack_data(stack: str, inputs: RunInputs, compute: Compute) -> StackData:
    if stack == "text_stack":
        return fit_first_level(inputs.train, inputs.train_only, inputs.recipe, compute).stack_data
    return final_stack_inputs(inputs, compute).stack_data


def final_stack_inputs(inputs: RunInputs, compute: Compute) -> FinalColumns:
    if inputs.test is None:
        raise InputError("The final stack needs test pairs. Pass --test, or --stack text.")
    text = train_text_model(inputs.train, inputs.train_only, inputs.recipe, compute)
    return final_columns(inputs, inputs.test, text, compute)
