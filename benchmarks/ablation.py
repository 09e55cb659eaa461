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


def losses(run: Run, stack: str, data: StackData, without: list[str]) -> np.ndarray:
    keep = np.array([feature.family not in without for feature in data.features])
    inputs = data.inputs
    if without:
        data = replace(data, inputs=lambda fold: inputs(fold)[:, keep], key=digest(data.key, keep))
    entry = fit_booster(run, data, "lightgbm", getattr(run.settings, stack).lightgbm, FOLD)
    return row_losses(data.labels[data.measured(FOLD)], entry["out_of_fold"])


def compare(
    run: Run, stack: str, data: StackData, groups: dict[str, list[str]]
) -> Iterator[list[object]]:
    full = losses(run, stack, data, [])
    yield [f"`{stack}`", "nothing", full.mean(), ""]
    for name, families in groups.items():
        rise = losses(run, stack, data, families) - full
        error = rise.std() / len(rise) ** 0.5
        yield [f"`{stack}`", name, full.mean() + rise.mean(), f"{rise.mean():+.4f} ± {error:.4f}"]


def main() -> None:
    with pipeline_of(parser(__doc__).parse_args()) as pipeline:
        run, models = pipeline.run, list(pipeline.base)
        groups = {f"`{name}`": [name] for name in [*text.FAMILIES, *models]}
        groups |= {"all text features": list(text.FAMILIES), "all base models": models}
        rows = list(compare(run, "text_stack", pipeline.text_data, groups))

        data = pipeline.text_data
        real_only = data.learning_from(np.arange(len(data.labels)) < data.real)
        rise = losses(run, "text_stack", real_only, []) - losses(run, "text_stack", data, [])
        spread = f"{rise.mean():+.4f} ± {rise.std() / len(rise) ** 0.5:.4f}"
        rows.append(
            [
                "`text_stack`",
                "the easy pairs",
                losses(run, "text_stack", real_only, []).mean(),
                spread,
            ]
        )

        groups = {f"`{name}`": [name] for name in graph.FAMILIES} | {
            "the graph": list(graph.FAMILIES)
        }
        rows += compare(run, "final_stack", pipeline.final_inputs.for_training(), groups)
    print_table(["Stack", "Without", "Log loss", "Rise"], rows)


if __name__ == "__main__":
    main()
