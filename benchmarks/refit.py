"""One stack refitted on all rows against the mean of the fold stacks: loss and scoring time."""

import time

import numpy as np

from benchmarks.common import parser, part_labels, print_table, run_of
from competition.kaggle.final_stack import score_text
from competition.models.evaluation.metrics import log_loss
from competition.models.stacking.stack import assemble
from competition.training.text_model import train_text_model


def main() -> None:
    arguments = parser(__doc__).parse_args()
    public = part_labels(arguments.data, "public")
    with run_of(arguments) as (run, compute):
        assert run.test
        text = train_text_model(run.train, run.recipe, compute)
        chunks, _ = score_text(run.test, text, run.recipe.settings.chunk_rows, compute)
        refitted, folds = text.stack.stack, text.stack.fold_stacks
        inputs = np.vstack(
            [assemble(refitted.inputs, chunks.columns(one)) for one in chunks.chunks]
        )
        inputs = inputs[public["test_id"]]

        rows = []
        for name, stacks in (("Refitted on all rows", [refitted]), ("Mean of the folds", folds)):
            started = time.perf_counter()
            logits = np.mean([stack.logits(inputs) for stack in stacks], axis=0)
            rate = len(inputs) / (time.perf_counter() - started)
            rows.append([name, log_loss(public["is_duplicate"].to_numpy(), logits), f"{rate:,.0f}"])
    print_table(["Text stack", "`public` log loss", "Pairs a second"], rows)


if __name__ == "__main__":
    main()
