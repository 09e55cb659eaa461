"""Tells the user which stages a run has, before they start."""

from competition.columns.base_models import WordModel
from competition.inputs import Inputs
from competition.runtime.compute import Compute
from competition.runtime.log import inform

QUICKER_ROWS = 20_000


def announce_stages(inputs: Inputs, compute: Compute) -> None:
    recipe = inputs.recipe
    stages = ["read", "corpus and vectors", "word models"]
    stages += [source.name for source in recipe.sources if not isinstance(source, WordModel)]
    stages.append("text stack")
    if inputs.test is not None:
        stages += ["test: features and base models", "test: text stack"]
        if recipe.settings.graph:
            stages.append("graph")
        if recipe.settings.graph or inputs.extra.train:
            stages += ["final stack", "test: final stack"]
    if recipe.facts.has_groups:
        stages.append("search")
    stages.append("outputs")
    compute.stopwatch.planned = stages
    inform(f"Stages: {'; '.join(stages)}.")

    if len(inputs.train) > QUICKER_ROWS:
        other_preset = "" if recipe.preset == "quick" else "--preset quick or "
        inform(f"For a shorter try, pass {other_preset}--rows {QUICKER_ROWS}.")
