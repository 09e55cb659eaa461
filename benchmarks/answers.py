"""What answers gain: a simulated user answers each round of `dedupe --review` from `truth`.

Each list is a CSV with `question,truth`. Rows with one `truth` are duplicates.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import Row, print_table
from competition import Model, dedupe
from competition.deduplication.linkage import pair_f1


def rounds(path: Path, model: Model, ignore: str | None, cache: Path) -> Row:
    table = pd.read_csv(path, keep_default_na=False)
    truth = pd.factorize(table["truth"])[0]
    truth_of = dict(zip(table["question"].str.strip(), truth, strict=True))
    row: Row = [path.stem]
    with tempfile.TemporaryDirectory() as folder:
        review = Path(folder, "review.csv")
        for _ in range(3):
            started = time.perf_counter()
            rows = dedupe(table["question"], model=model, review=review, ignore=ignore, cache=cache)
            seconds = time.perf_counter() - started
            found = rows["group"].to_numpy()
            precision = (truth[:, None] == truth)[np.triu(found[:, None] == found, 1)]
            row.append(
                f"{pair_f1(found, truth):.2f}, {precision.sum() / max(len(precision), 1):.2f}"
            )
            pairs = pd.read_csv(review, keep_default_na=False)
            one, other = (pairs[side].map(truth_of) for side in ("question1", "question2"))
            pairs.assign(is_duplicate=(one == other).astype(int)).to_csv(review, index=False)
    return [*row, f"{seconds:.0f}"]


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("lists", type=Path, nargs="+")
    options.add_argument("--cache", type=Path, default=Path(".cache"))
    options.add_argument("--ignore", metavar="REGEX")
    arguments = options.parse_args()
    model = Model.starter()
    print("Each cell is F1 over pairs, and precision.\n")
    print_table(
        ["List", "No answers", "100 answers", "200 answers", "Seconds for the last round"],
        (rounds(path, model, arguments.ignore, arguments.cache) for path in arguments.lists),
    )


if __name__ == "__main__":
    main()
