"""The stage that prepares a model for search: its retriever, and the weights of its signals."""

import json
from collections.abc import Callable

import numpy as np

from competition.features.arrays import Array
from competition.models.pretrained.encoder import Encoder
from competition.reading.groups import linked_groups
from competition.reading.pairs import PairTable
from competition.runtime.cache import Entry
from competition.runtime.code_digests import code_digest
from competition.runtime.digests import digest
from competition.runtime.services import Services
from competition.runtime.terminal import inform
from competition.scoring.encoders import Pretrained
from competition.scoring.model import Model
from competition.scoring.search_profile import SearchProfile
from competition.search.dense import Dense, encode
from competition.training import search_weights
from competition.training.drawn_pairs import DrawnPairs
from competition.training.recipe import Recipe
from competition.training.retriever_fit import Tuning, tuned_retrievers

FOLD = 0  # the one held out


def learn_retrieval(
    pairs: PairTable,
    folds: Array,
    fold_model: Callable[[], Model],
    model_key: str,
    recipe: Recipe,
    services: Services,
) -> SearchProfile:
    """`fold_model` makes the model that has not seen the fold, and `model_key` digests it."""
    retriever, dense, count = recipe.retriever, None, recipe.settings.search_queries
    if isinstance(pairs, DrawnPairs):
        grouped, held_out = pairs.grouped, pairs.question_folds == FOLD
        if retriever and pairs.vectors is not None:
            retriever, dense = _better_retriever(pairs, retriever, pairs.vectors, recipe, services)
    else:
        grouped, ends = linked_groups(pairs)
        held_out = np.bincount(ends[:, folds != FOLD].ravel(), minlength=len(grouped.groups)) == 0
        if retriever and count:
            encoder = Encoder(retriever.weights, services.device)
            dense = Dense.build(encoder, encode(encoder, grouped.questions, services.cache))

    def learn() -> Entry:
        trial = search_weights.Trial(grouped, held_out, fold_model(), recipe.seed)
        learned = search_weights.ranking_weights(trial, count, dense)
        if isinstance(pairs, DrawnPairs):
            learned |= search_weights.grouping_weights(trial, dense)
        return {"json": np.frombuffer(json.dumps(learned).encode(), np.uint8)}

    if not count:
        return SearchProfile(retriever)
    inputs = vars(grouped), held_out, dense and dense.vectors, isinstance(pairs, DrawnPairs)
    key = digest(code_digest(search_weights.__name__), model_key, inputs, count, recipe.seed)
    return SearchProfile(
        retriever, json.loads(services.cache.fetch(f"search-{key}", learn)["json"].tobytes())
    )


def _better_retriever(
    pairs: DrawnPairs, untuned: Pretrained, vectors: Array, recipe: Recipe, services: Services
) -> tuple[Pretrained, Dense]:
    """The retriever to keep, and the vectors of its like that has not seen the held-out fold."""
    grouped, held_out = pairs.grouped, pairs.question_folds == FOLD
    tuning = Tuning(recipe.settings.retriever, untuned.weights, grouped, vectors, recipe.seed)
    without_fold, whole = tuned_retrievers(tuning, held_out, services)
    encoder = Encoder(without_fold, services.device)
    tuned = Dense.build(encoder, encode(encoder, grouped.questions, services.cache))
    plain = Dense.build(Encoder(untuned.weights, services.device), vectors)
    asked = np.flatnonzero(held_out & (np.bincount(grouped.groups)[grouped.groups] > 1))

    def first_right(dense: Dense) -> float:
        rows = dense.nearest(dense.vectors[asked], 2)
        nearest = np.where(rows[:, 0] == asked, rows[:, 1], rows[:, 0])
        return float(np.mean(grouped.groups[nearest] == grouped.groups[asked]))

    before, after = first_right(plain), first_right(tuned)
    inform(
        f"A held-out question's nearest other is in its group for {before:.1%} with the untuned "
        f"retriever and {after:.1%} with the tuned one. The better is kept."
    )
    if after < before:
        return untuned, plain
    return Pretrained(f"{untuned.name}, tuned", whole), tuned
