"""The starter, and models trained on few labels, beside the untuned encoder's cosine.

--sets is a folder with covid/pairs.csv, contrasts.csv, collections/, mrpc/, quora/ and banking77/.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from benchmarks import own_questions
from benchmarks.common import Row, parser, print_table
from competition import Index, Model, dedupe, train
from competition.deduplication.linkage import Links, link_groups, pair_f1
from competition.models.evaluation.metrics import log_loss
from competition.models.interface import Array
from competition.models.pretrained.encoder import Encoder
from competition.reading.input_files import InputFile, find_table
from competition.reading.layout import Reading
from competition.reading.pairs import PairTable, read_pairs
from competition.runtime.cache import Cache
from competition.search.dense import encode
from competition.serving.origin import bundled_pairs

JUDGED_PAIRS = 400  # of a set's other pairs
COSINE_CUT = 0.8  # for the encoder alone to merge


def labelled(source: InputFile) -> PairTable:
    return read_pairs(source, Reading(), "train")


def as_frame(pairs: PairTable) -> pd.DataFrame:
    sides = {"question1": pairs.question1.to_pylist(), "question2": pairs.question2.to_pylist()}
    return pd.DataFrame(sides).assign(is_duplicate=pairs.labels)


class Bench:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.sets = arguments.sets
        self.starter = Model.starter()
        assert self.starter.search_profile.retriever
        self.network = self.starter.search_profile.retriever
        self.encoder = self.network.running(Encoder, "cpu")
        bundled = bundled_pairs()
        self.by_cosine = LogisticRegression(C=100).fit(self.cosines(bundled), bundled.labels)
        self.contrasts = labelled(InputFile(self.sets / "contrasts.csv"))

    def cosines(self, pairs: PairTable) -> Array:
        one, other = (self.encoder.embed(side) for side in (pairs.question1, pairs.question2))
        return np.asarray((one * other).sum(axis=1, keepdims=True))

    def logits(self, model: Model | None, pairs: PairTable) -> Array:
        """With no model, those of the cosine alone, fitted to the same pairs as the starter."""
        if model is None:
            return self.by_cosine.decision_function(self.cosines(pairs))
        return logit(model.predict(as_frame(pairs)))

    def loss(self, model: Model | None, pairs: PairTable) -> float:
        return log_loss(pairs.labels, self.logits(model, pairs))

    def wrong_contrasts(self, model: Model | None) -> int:
        return int(((self.logits(model, self.contrasts) > 0) != self.contrasts.labels).sum())

    def groups(self, model: Model | None, texts: list[str]) -> Array:
        if model is not None:
            return dedupe(texts, model=model)["group"].to_numpy()
        vectors = encode(self.network, pa.array(texts), "cpu", Cache(None))
        cosines = np.triu(vectors @ vectors.T, 1)
        first, second = np.nonzero(cosines > COSINE_CUT)
        links = Links(first, second, cosines[first, second])
        return link_groups(len(texts), links, COSINE_CUT, vectors, 1)

    def trained(self, table: pd.DataFrame, columns: str | None = None) -> Model:
        vectors = self.arguments.vectors
        cache = self.arguments.cache
        return train(table, columns=columns, preset="cpu", vectors=vectors, cache=cache)


def no_labels(bench: Bench) -> Iterator[Row]:
    models = (bench.starter, None)
    covid = labelled(InputFile(bench.sets / "covid" / "pairs.csv"))
    yield ["Starter: COVID pairs, log loss", *(bench.loss(model, covid) for model in models)]
    yield ["Starter: wrong among the contrasts", *map(bench.wrong_contrasts, models)]
    for path in sorted((bench.sets / "collections").glob("*.csv")):
        table = pd.read_csv(path, keep_default_na=False)
        truth = pd.factorize(table["truth"])[0]
        texts = table["question"].tolist()
        scores = (pair_f1(bench.groups(model, texts), truth) for model in models)
        yield [f"Starter: `dedupe` F1 on {path.stem}", *scores]


def blind_spots(bench: Bench) -> Iterator[Row]:
    """How many model-labelled pairs of each kind `dedupe` merges. None was used in the fit."""
    table = pd.read_csv(Path(__file__).with_name("blind_spots.csv"))
    for kind, pairs in table.groupby("kind"):
        lists = pairs[["question1", "question2"]].to_numpy().tolist()
        merged = [
            sum(len(set(bench.groups(model, texts))) == 1 for texts in lists)
            for model in (bench.starter, None)
        ]
        yield [f"Starter: merged among {len(pairs)} pairs of the kind '{kind}'", *merged]


def speed(bench: Bench) -> Iterator[Row]:
    pairs = as_frame(labelled(find_table(bench.sets / "quora", "train")))
    texts = pd.unique(pairs[["question1", "question2"]].to_numpy().ravel())[:10_000].tolist()
    seconds = []
    for model in (bench.starter, None):
        started = time.perf_counter()
        bench.groups(model, texts)
        seconds.append(f"{time.perf_counter() - started:.0f}")
    yield ["Starter: seconds to `dedupe` 10,000 Quora questions", *seconds]
    index = Index.build(texts[:2000], model=bench.starter)
    started = time.perf_counter()
    for query in texts[-20:]:
        index.search([query])
    yield ["Starter: seconds for one `search`", f"{(time.perf_counter() - started) / 20:.2f}", ""]


def few_pairs(bench: Bench) -> Iterator[Row]:
    sources = {name: find_table(bench.sets / name, "train") for name in ("mrpc", "quora")}
    for name, source in (
        {"covid": InputFile(bench.sets / "covid" / "pairs.csv")} | sources
    ).items():
        pairs = labelled(source)
        rows = np.random.default_rng(0).permutation(len(pairs))
        judged = pairs.take(rows[300 : 300 + JUDGED_PAIRS])
        yield [
            f"Starter: {name}, log loss",
            bench.loss(bench.starter, judged),
            bench.loss(None, judged),
        ]
        for count in (100, 300):
            model = bench.trained(as_frame(pairs.take(rows[:count])))
            yield [f"{count} pairs of {name}, log loss", bench.loss(model, judged), ""]
        yield [f"300 pairs of {name}: wrong among the contrasts", bench.wrong_contrasts(model), ""]


def few_groups(bench: Bench) -> Iterator[Row]:
    known, new = (pd.read_csv(bench.sets / "banking77" / f"{one}.csv") for one in ("train", "test"))
    names = np.random.default_rng(0).permutation(known["category"].unique().tolist())
    known = known[known["category"].isin(names[:10])].groupby("category").sample(8, random_state=0)
    new = new[new["category"].isin(names[7:27])].groupby("category").sample(20, random_state=0)
    truth = pd.factorize(new["category"])[0]

    def measured(model: Model | None) -> str:
        found = bench.groups(model, new["text"].tolist())
        called = np.triu(found[:, None] == found, 1)
        precision = (truth[:, None] == truth)[called].mean()
        return f"{precision:.2f}, {pair_f1(found, truth):.2f}"

    model = bench.trained(known, "question=text,group=category")
    yield ["Ten groups of eight: precision and F1 on 20 groups", measured(model), measured(None)]
    pair = ("How do I change my PIN?", "How do I change my address?")
    yield ["The same model on changing a PIN or an address", float(model.predict([pair])[0]), ""]


def all_pairs(bench: Bench) -> Iterator[Row]:
    known, new = (labelled(find_table(bench.sets / "mrpc", role)) for role in ("train", "test"))
    model = bench.trained(as_frame(known))
    yield ["All of MRPC: test log loss", bench.loss(model, new), bench.loss(None, new)]


def all_groups(bench: Bench) -> Iterator[Row]:
    banking = own_questions.Bench(bench.sets / "banking77", bench.arguments)
    for work, *figures in own_questions.trained(banking):
        yield [f"All of Banking77: {work}", *figures]


def main() -> None:
    every = (no_labels, blind_spots, speed, few_pairs, few_groups, all_pairs, all_groups)
    parts = {part.__name__: part for part in every}
    options = parser(__doc__)
    options.add_argument("--sets", type=Path, required=True)
    options.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    arguments = options.parse_args()
    bench = Bench(arguments)
    rows = (row for name in arguments.only for row in parts[name](bench))
    print_table(["Work", "Ours", "Untuned all-MiniLM-L6-v2"], rows)


if __name__ == "__main__":
    main()
