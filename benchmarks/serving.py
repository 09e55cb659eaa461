"""The saved model in --out: agreement with its run, easy cases, and time for one pair."""

import time
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
import torch

from benchmarks.common import parser, print_table
from competition import Model
from competition.reading.input_files import find_table
from competition.reading.layout import Reading
from competition.reading.pairs import read_pairs

PAIRS = 10_000


def predict_under(model: Model, pairs: list[tuple[str, str]], **precision: Any) -> np.ndarray:
    """Run every network under the CPU's autocast, which stands in for a GPU's."""
    autocast = partial(torch.autocast, "cpu", **precision)
    with mock.patch("torch.autocast", side_effect=lambda *_, **__: autocast()):
        return model.predict(pairs)


def main() -> None:
    arguments = parser(__doc__).parse_args()
    test = read_pairs(find_table(arguments.data, "test"), Reading())
    first, second = test.question1[:PAIRS].to_pylist(), test.question2[:PAIRS].to_pylist()
    model = Model.load(arguments.out / "model", device="cpu")
    in_run = pd.read_parquet(arguments.out / "test_predictions.parquet")["text_stack"][:PAIRS]

    started = time.perf_counter()
    swapped = model.predict(zip(second, first, strict=True))
    rate = len(first) / (time.perf_counter() - started)
    identical = model.predict(zip(first, first, strict=True))
    unrelated = model.predict(zip(first, second[1:], strict=False))
    seconds = []
    for pair in zip(first[:200], second, strict=False):
        started = time.perf_counter()
        model.predict([pair])
        seconds.append(time.perf_counter() - started)
    some = list(zip(first[:1000], second, strict=False))
    in_float32 = predict_under(model, some, enabled=False)
    gaps = {
        half: abs(predict_under(model, some, dtype=half) - in_float32)
        for half in (torch.float16, torch.bfloat16)
    }
    median, slow = 1000 * np.quantile(seconds, [0.5, 0.95])
    print_table(
        ["Measure", "Result"],
        [
            [
                "Swapped pairs within 0.001 of the run",
                f"{np.mean(abs(swapped - in_run) < 1e-3):.2%}",
            ],
            ["Identical questions called duplicates", f"{np.mean(identical > 0.5):.2%}"],
            ["Unrelated questions called duplicates", f"{np.mean(unrelated > 0.5):.2%}"],
            ["One pair: median, 95th percentile", f"{median:.0f} ms, {slow:.0f} ms"],
            ["Pairs a second in bulk", f"{rate:,.0f}"],
            *(
                [
                    f"Change with networks in {half}: mean, most",
                    f"{gap.mean():.4f}, {gap.max():.4f}",
                ]
                for half, gap in gaps.items()
            ),
        ],
    )


if __name__ == "__main__":
    main()
