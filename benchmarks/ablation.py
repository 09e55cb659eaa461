"""What each family and base model adds: LightGBM's loss on fold 0 when retrained without it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks.common import Row, parser, print_table, run_of
from competition.columns import catalogue
from competition.experiments.stack_inputs import stack_data
from competition.features import graph, text
from competition.models.evaluation.metrics import log_loss, loss_change
from competition.runtime.compute import Compute
from competition.training.booster_fit import BoosterJob, StackData, fit_boosters
from competition.training.recipe import Recipe

FOLD = 0


def without(data: StackData, *families: str) -> StackData:
    return replace(data, features=catalogue.without(data.features, list(families)))


def compare(
    recipe: Recipe, compute: Compute, stack: str, whole: StackData, reduced: dict[str, StackData]
) -> Iterator[Row]:
    def logits(data: StackData) -> np.ndarray:
        settings = getattr(recipe.settings, stack).lightgbm
        (fit,) = fit_boosters(data, [BoosterJob("lightgbm", settings, FOLD, recipe.seed)], compute)
        return fit["held_out_logits"]

    labels = whole.labels[whole.held_out_rows(FOLD)]
    full = logits(whole)
    yield [f"`{stack}`", "nothing", log_loss(labels, full), ""]
    for name, data in reduced.items():
        rest = logits(data)
        rise, error = loss_change(labels, full, rest)
        yield [f"`{stack}`", name, log_loss(labels, rest), f"{rise:+.4f} ± {error:.4f}"]


def main() -> None:
    with run_of(parser(__doc__).parse_args()) as (inputs, compute):
        data = stack_data("text_stack", inputs, compute)
        models = inputs.recipe.settings.models
        reduced = {f"`{name}`": without(data, name) for name in [*text.FAMILIES, *models]}
        reduced["all text features"] = without(data, *text.FAMILIES)
        reduced["all base models"] = without(data, *models)
        reduced["the easy pairs"] = replace(
            data, trainable=np.arange(len(data.labels)) < data.labelled_count
        )
        rows = list(compare(inputs.recipe, compute, "text_stack", data, reduced))

        data = stack_data("final_stack", inputs, compute)
        reduced = {f"`{name}`": without(data, name) for name in graph.FAMILIES}
        reduced["the graph"] = without(data, *graph.FAMILIES)
        rows += compare(inputs.recipe, compute, "final_stack", data, reduced)
    print_table(["Stack", "Without", "Log loss", "Rise"], rows)


if __name__ == "__main__":
    main()
