"""Tells the user what a run is about to do, and how long that may take."""

from competition.kaggle.inputs import Inputs
from competition.runtime.compute import Compute
from competition.runtime.log import inform

# From docs/speed.md, for 354,078 training and 49,976 test pairs.
TIME_ON_QUORA = {
    "quick": "takes about 4 minutes on two cores",
    "cpu": "takes about 80 minutes on two cores",
    "overnight": "takes about three and a half hours on two cores",
    "gpu": "has not been timed",
}


def announce_stages(inputs: Inputs, compute: Compute) -> None:
    recipe, has_test = inputs.recipe, inputs.test is not None
    has_final_stack = has_test and (recipe.settings.graph or inputs.extra.train)
    stages = {
        "read": True,
        "corpus and vectors": True,
        "features and base models": True,
        "encoder": recipe.encoder,
        "starter": recipe.starter,
        "text stack": True,
        "test: features and base models": has_test,
        "test: text stack": has_test,
        "graph": has_test and recipe.settings.graph,
        "final stack": has_final_stack,
        "test: final stack": has_final_stack,
        "search": True,
        "outputs": True,
    }
    compute.stopwatch.planned = [name for name, wanted in stages.items() if wanted]
    inform(f"Stages: {'; '.join(compute.stopwatch.planned)}.")
    quicker = "--rows 20000" if recipe.preset == "quick" else "--preset quick or --rows 20000"
    inform(
        f"On Quora's 354,000 pairs, the {recipe.preset} preset {TIME_ON_QUORA[recipe.preset]}. For "
        f"a quicker try, pass {quicker}."
    )
