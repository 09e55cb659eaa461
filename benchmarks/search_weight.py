"""Choose how search combines BM25 with the model, on pairs held out of training.

The model is fold 0's. The queries are its held-out duplicates whose questions occur nowhere
else, and the collection is every other training question.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from benchmarks.common import parser, print_table, run_of
from benchmarks.search import mean_reciprocal_rank
from competition.serving.index import Index
from competition.serving.model import Model
from competition.serving.retrieval import Retriever
from competition.training.text_model import TextModel, train_text_model

FOLD = 0
WEIGHTS = (0, 2, 4, 6, 8, 12, 16, 24, 1000)
CANDIDATES = (10, 20, 50)


def held_out_model(text: TextModel) -> Model:
    scorer, folds = text.inputs.scorer, len(text.stack.fold_stacks)
    fits = {name: fits[: len(fits) // folds] for name, fits in scorer.fits.items()}
    return Model(replace(scorer, fits=fits), text.stack.fold_stacks[FOLD], {})


def main() -> None:
    with run_of(parser(__doc__).parse_args()) as (inputs, services):
        text = train_text_model(inputs.train, inputs.recipe, services)
    training, model = text.inputs.training, held_out_model(text)
    corpus, real = training.corpus, training.real
    first, second = corpus.first[:real], corpus.second[:real]
    alone = np.bincount(np.append(first, second)) == 1
    chosen = (
        (training.folds[:real] == FOLD)
        & (training.labels[:real] == 1)
        & alone[first]
        & alone[second]
    )
    queries, answers = first[chosen][:3000], second[chosen][:3000]
    kept = np.random.default_rng(0).permutation(np.setdiff1d(np.arange(len(corpus.texts)), queries))
    collection = corpus.texts.take(kept)

    index = Index(pa.table({"question": collection}), Retriever.build(collection), model)
    found, shares, logits = index._candidates(corpus.texts.take(queries), max(CANDIDATES))
    hits = kept[found] == answers[:, None]

    def quality(weight: float, count: int) -> float:
        order = np.argsort(-(logits + weight * shares)[:, :count], axis=1, kind="stable")
        return mean_reciprocal_rank(np.take_along_axis(hits, order, axis=1))

    print(f"{len(queries):,} queries; recall@{max(CANDIDATES)} {hits.any(axis=1).mean():.4f}")
    print_table(
        ["BM25 weight", *(f"MRR@10 of {count} candidates" for count in CANDIDATES)],
        [[weight, *(quality(weight, count) for count in CANDIDATES)] for weight in WEIGHTS],
    )


if __name__ == "__main__":
    main()
