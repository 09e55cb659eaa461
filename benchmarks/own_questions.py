"""Search and `dedupe` on questions in groups, beside the untuned encoder alone.

--groups is a folder with train.csv and test.csv as `text,category`, such as Banking77. The
training file is indexed and the test file is asked. --out holds a run on Quora's pairs.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.cluster import hierarchy

from benchmarks.common import Row, parser, print_table
from competition import Index, Model, dedupe, train
from competition.cli.terminal import showing_log
from competition.deduplication.linkage import pair_f1
from competition.models.pretrained.network import Pretrained
from competition.reading.input_files import find_table
from competition.reading.layout import Reading
from competition.reading.pairs import read_pairs
from competition.runtime.cache import Cache
from competition.runtime.stopwatch import Stopwatch
from competition.search.dense import encode
from competition.serving.encoders import ENGLISH

COLUMNS = {"question": "text", "group": "category"}
DEDUPED = 100_000


class Bench:
    def __init__(self, groups: Path, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.cache = arguments.cache
        self.train, self.test = (pd.read_csv(groups / f"{name}.csv") for name in ("train", "test"))
        self.encoder = Pretrained.fetch(ENGLISH["retriever"], "sentences")

    def vectors(self, table: pd.DataFrame) -> np.ndarray:
        return encode(
            self.encoder, pa.array(table["text"].str.strip().tolist()), "cpu", Cache(self.cache)
        )

    def first_match(self, model: Model | Path | None) -> float:
        """The fraction of test questions whose first match is in the right group."""
        if model is None:
            nearest = (self.vectors(self.test) @ self.vectors(self.train).T).argmax(axis=1)
            found = self.train["category"][nearest].tolist()
        else:
            matches = Index.build(self.train, model=model, cache=self.cache).search(
                self.test, top=1
            )
            found = [some[0].fields["category"] if some else None for some in matches]
        return float((self.test["category"] == found).mean())

    def f1(self, groups: np.ndarray, table: pd.DataFrame) -> float:
        return pair_f1(groups, pd.factorize(table["category"])[0])

    def untuned_f1(self) -> float:
        """Average linkage on the cosines, cut where it does best on the training file."""
        trees = [
            hierarchy.average(1 - (one @ one.T)[np.triu_indices(len(one), 1)].clip(max=1))
            for one in map(self.vectors, (self.train, self.test))
        ]
        cut = max(
            np.arange(0.2, 0.8, 0.02),
            key=lambda cut: self.f1(hierarchy.fcluster(trees[0], cut, "distance"), self.train),
        )
        return self.f1(hierarchy.fcluster(trees[1], cut, "distance"), self.test)


def transferred(bench: Bench) -> Iterator[Row]:
    ours = bench.first_match(bench.arguments.out / "model")
    yield ["First match in the right group, with Quora's model", ours, bench.first_match(None)]


def trained(bench: Bench) -> Iterator[Row]:
    started = time.perf_counter()
    arguments = bench.arguments
    model = train(
        bench.train, columns=COLUMNS, preset="cpu", vectors=arguments.vectors, cache=bench.cache
    )
    yield ["Minutes to train on the groups", f"{(time.perf_counter() - started) / 60:.1f}", ""]
    yield [
        "First match in the right group, trained",
        bench.first_match(model),
        bench.first_match(None),
    ]
    groups = dedupe(bench.test, model=model, cache=bench.cache)["group"].to_numpy()
    yield [
        "`dedupe` of the test file, F1 over pairs",
        bench.f1(groups, bench.test),
        bench.untuned_f1(),
    ]


def large(bench: Bench) -> Iterator[Row]:
    """Only time and memory are measured, so an encoder that has seen Quora's labels will do."""
    pairs = read_pairs(find_table(bench.arguments.data, "train"), Reading())
    half = slice(DEDUPED)
    questions = pd.unique(
        np.column_stack(
            [pairs.question1[half].to_pylist(), pairs.question2[half].to_pylist()]
        ).ravel()
    )
    questions = questions[:DEDUPED].tolist()
    stopwatch = Stopwatch()
    with stopwatch.stage("encoding a tenth"):
        encode(bench.encoder, pa.array(questions[::10]), "cpu", Cache(None))
    with stopwatch.stage("dedupe"):
        dedupe(questions, model=bench.arguments.out / "model")
    tenth, whole = stopwatch.stages.values()
    work = f"`dedupe` of {len(questions):,} Quora questions"
    yield [
        work,
        f"{whole.seconds:.0f} s, {whole.peak_gib} GiB",
        f"{10 * tenth.seconds:.0f} s to encode",
    ]


def main() -> None:
    parts = {part.__name__: part for part in (transferred, trained, large)}
    options = parser(__doc__)
    options.add_argument("--groups", type=Path, required=True)
    options.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    arguments = options.parse_args()
    with showing_log():
        bench = Bench(arguments.groups, arguments)
        rows = [row for name in arguments.only for row in parts[name](bench)]
    print_table(["Work", "Ours", "Untuned all-MiniLM-L6-v2"], rows)


if __name__ == "__main__":
    main()
