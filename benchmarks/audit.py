"""How many labels contradict each other, and whether LightGBM gains from leaving them out."""

from dataclasses import replace

import numpy as np

from benchmarks.ablation import FOLD, compare
from benchmarks.common import parser, print_table, run_of
from competition.experiments.stack_inputs import stack_data
from competition.outputs.audit import MEANINGS, contradictions


def main() -> None:
    with run_of(parser(__doc__).parse_args()) as (inputs, compute):
        counts = contradictions(inputs.train)["reason"].value_counts()
        print_table(["Reason", "Rows"], ([reason, counts.get(reason, 0)] for reason in MEANINGS))

        data = stack_data("text_stack", inputs, compute)
        # The held-out fold's labels must have no say in which rows are left out.
        learned = np.flatnonzero(data.folds[: data.labelled_count] != FOLD)
        left_out = learned[contradictions(inputs.train.take(learned))["row"]]
        trainable = ~np.isin(np.arange(len(data.labels)), left_out)
        reduced = {f"{len(left_out)} contradictions": replace(data, trainable=trainable)}
        rows = list(compare(inputs.recipe, compute, "text_stack", data, reduced))
    print_table(["Stack", "Without", "Log loss", "Rise"], rows)


if __name__ == "__main__":
    main()
