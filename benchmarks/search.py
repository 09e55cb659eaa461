"""Search quality, time and memory, with the model in --out.

The queries are `question1` of the public pairs that are unseen duplicates. The collection is
every training question and those pairs' `question2`.
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from benchmarks.common import parser, part_labels, print_table
from competition import Index
from competition.reading.input_files import find_table
from competition.reading.layout import Reading
from competition.reading.pairs import read_pairs
from competition.runtime.stopwatch import Stopwatch
from competition.search.candidates import Retrievers


def mean_reciprocal_rank(hits: np.ndarray) -> float:
    """MRR@10, given whether each result, [query, rank], is the right one."""
    return float((hits[:, :10] / np.arange(1, 11)).max(axis=1).mean())


def main() -> None:
    options = parser(__doc__)
    options.add_argument(
        "--retriever", help="one that has not seen Quora's labels: intfloat/e5-small-v2"
    )
    options.add_argument(
        "--shares", type=float, nargs="+", default=[0.1, 1], help="of the training questions"
    )
    arguments = options.parse_args()
    train, test = (
        read_pairs(find_table(arguments.data, role), Reading()) for role in ("train", "test")
    )
    labels = part_labels(arguments.data, "public").query("unseen == 1 and is_duplicate == 1")
    pairs = test.take(labels["test_id"].to_numpy())
    others = pa.concat_arrays([train.question1, train.question2]).unique()
    others = others.take(np.random.default_rng(0).permutation(len(others)))
    answers = np.array(pairs.question2.to_pylist(), object)[:, None]

    retrievers: dict[str, Any] = {
        "retrieval": "both" if arguments.retriever else "bm25",
        "retriever": arguments.retriever,
    }

    rows = []
    for size in (int(share * len(others)) for share in arguments.shares):
        collection = pa.concat_arrays([others[:size], pairs.question2]).unique()
        stopwatch = Stopwatch()
        with tempfile.TemporaryDirectory() as folder:
            with stopwatch.stage("index"):
                Index.build(
                    collection.to_pylist(),
                    model=arguments.out / "model",
                    output=folder,
                    **retrievers,
                )
            index = Index.load(folder)
            disk = sum(
                path.stat().st_size for path in Path(folder).rglob("*") if "model" not in path.parts
            )
        with stopwatch.stage("search"):
            found = index.search(pairs.question1.to_pylist())
        texts = [[*(match.question for match in matches), *[None] * 10][:10] for matches in found]
        hits = np.array(texts, object) == answers
        retrieved = Retrievers(index.contents.retrievers.bm25, None).find(pairs.question1, 100).rows
        indexed = index.contents.collection["question"]  # less any empty one
        bm25_hits = indexed.to_numpy()[retrieved] == answers
        building, searching = stopwatch.stages.values()
        rows.append(
            [
                f"{len(collection):,}",
                mean_reciprocal_rank(bm25_hits),
                bm25_hits.any(axis=1).mean(),
                mean_reciprocal_rank(hits),
                f"{len(pairs) / searching.seconds:.0f}",
                f"{building.seconds:.1f} s, {building.peak_gib} GiB",
                f"{searching.peak_gib} GiB",
                f"{disk / 2**20:.0f} MiB",
            ]
        )
    print(f"{len(pairs):,} queries")
    headings = ["Questions", "BM25 MRR@10", "BM25 recall@100", "MRR@10", "Queries a second"]
    print_table([*headings, "Indexing", "Searching", "Index less model"], rows)


if __name__ == "__main__":
    main()
