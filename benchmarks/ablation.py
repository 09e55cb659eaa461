"""What each family and base model adds: LightGBM's loss on fold 0 when retrained without it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks.common import parser, pipeline_of, print_table
from competition.digests import digest
from competition.run import Run
from competition.stages.stacks import StackData, fit_booster
from features import graph, text
from models.metrics import row_losses

FOLD = 0


def without(data: StackData, *families: str) -> StackData:
    keep = np.array([feature.family not in families for feature in data.features])
    return replace(data, inputs=lambda fold: data.inputs(fold)[:, keep], key=digest(data.key, keep))


def compare(
    run: Run, stack: str, whole: StackData, reduced: dict[str, StackData]
) -> Iterator[list[object]]:
    def losses(data: StackData) -> np.ndarray:
        entry = fit_booster(run, data, "lightgbm", getattr(run.settings, stack).lightgbm, FOLD)
        return row_losses(data.labels[data.measured(FOLD)], entry["out_of_fold"])

    full = losses(whole)
    yield [f"`{stack}`", "nothing", full.mean(), ""]
    for name, data in reduced.items():
        rise = losses(data) - full
        error = rise.std() / len(rise) ** 0.5
        yield [f"`{stack}`", name, full.mean() + rise.mean(), f"{rise.mean():+.4f} ± {error:.4f}"]


def main() -> None:
    with pipeline_of(parser(__doc__).parse_args()) as pipeline:
        data, models = pipeline.text_data, list(pipeline.base)
        reduced = {f"`{name}`": without(data, name) for name in [*text.FAMILIES, *models]}
        reduced["all text features"] = without(data, *text.FAMILIES)
        reduced["all base models"] = without(data, *models)
        reduced["the easy pairs"] = data.learning_from(np.arange(len(data.labels)) < data.real)
        rows = list(compare(pipeline.run, "text_stack", data, reduced))

        data = pipeline.final_inputs.for_training()
        reduced = {f"`{name}`": without(data, name) for name in graph.FAMILIES}
        reduced["the graph"] = without(data, *graph.FAMILIES)
        rows += compare(pipeline.run, "final_stack", data, reduced)
    print_table(["Stack", "Without", "Log loss", "Rise"], rows)


if __name__ == "__main__":
    main()
