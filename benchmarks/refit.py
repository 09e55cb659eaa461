"""One stack refitted on all rows against the mean of the fold stacks: loss and scoring time."""

import time
from functools import partial

import numpy as np

from benchmarks.common import parser, part_labels, pipeline_of, print_table
from competition.stages.stacks import fold_stack
from models.metrics import log_loss


def main() -> None:
    arguments = parser(__doc__).parse_args()
    public = part_labels(arguments.data, "public")
    with pipeline_of(arguments) as pipeline:
        run, refitted = pipeline.run, pipeline.text_stack.stack
        pipeline.chunks.score_base_models()
        inputs = np.vstack([*map(pipeline.chunks.inputs, pipeline.chunks.chunks)])
        inputs = inputs[public["test_id"]]

        of_fold = partial(fold_stack, run, "text_stack", pipeline.text_data, refitted.weights)
        rows = []
        folds = [of_fold(fold) for fold in range(run.settings.folds)]
        for name, stacks in (("Refitted on all rows", [refitted]), ("Mean of the folds", folds)):
            started = time.perf_counter()
            logits = np.mean([stack.logits(inputs) for stack in stacks], axis=0)
            rate = len(inputs) / (time.perf_counter() - started)
            rows.append([name, log_loss(public["is_duplicate"].to_numpy(), logits), f"{rate:,.0f}"])
    print_table(["Text stack", "`public` log loss", "Pairs a second"], rows)


if __name__ == "__main__":
    main()
