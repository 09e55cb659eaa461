"""Prepares a trained model for search: tunes its retriever, and learns how to weigh its signals."""

import json
from dataclasses import replace

import numpy as np

from competition.features.arrays import Array, Columns
from competition.models.pretrained.backbone import array_as_text, text_as_array
from competition.models.pretrained.network import Pretrained
from competition.reading.groups import Grouped, linked_groups
from competition.reading.pairs import PairTable
from competition.runtime.cache import Cache
from competition.runtime.compute import Compute
from competition.runtime.log import inform
from competition.scoring.model import Model
from competition.scoring.search_profile import SearchProfile
from competition.search.dense import Dense
from competition.search.drawn_pairs import DrawnPairs
from competition.search.retriever_fit import RetrieverData, tune_retriever
from competition.search.weights import (
    KnownAnswers,
    grouping_weights,
    has_few_questions,
    ranking_weights,
)
from competition.settings import Settings


def learn_search(
    pairs: PairTable,
    folds: Array,
    fold_model: Model,
    retriever: Pretrained | None,
    settings: Settings,
    seed: int,
    compute: Compute,
) -> SearchProfile:
    """Search for the questions of fold 0, with a `fold_model` that has not seen them."""
    kept = measured = retriever
    if isinstance(pairs, DrawnPairs):
        grouped, held_out = pairs.grouped, pairs.question_folds == 0
    else:
        grouped, questions = linked_groups(pairs)
        held_out = ~np.isin(np.arange(len(grouped.groups)), questions[:, folds != 0])
    grouped = replace(grouped, questions=fold_model.preparation.cleaned(grouped.questions))
    if isinstance(pairs, DrawnPairs) and retriever and not has_few_questions(grouped, fold_model):
        kept, measured = _better_retriever(grouped, held_out, retriever, settings, seed, compute)
    # Until groups teach it another, a model keeps the grouping scale of the starter.
    start = fold_model.search_profile
    inherited = start.learned if kept is start.retriever else {}
    if not (settings.search_queries or isinstance(pairs, DrawnPairs)):
        return SearchProfile(kept, inherited)
    known = KnownAnswers(grouped, held_out, fold_model, seed)
    arguments = known, measured, settings.search_queries, isinstance(pairs, DrawnPairs)
    entry = compute.cached("search", _learn_weights, *arguments, cache=compute.cache)
    return SearchProfile(kept, inherited | json.loads(array_as_text(entry["json"])))


def _learn_weights(
    known: KnownAnswers, retriever: Pretrained | None, queries: int, has_groups: bool, cache: Cache
) -> Columns:
    dense = retriever and Dense.of(retriever, known.grouped.questions, known.model.device, cache)
    weights = ranking_weights(known, queries, dense)
    if has_groups:
        scales = {"bm25_grouping": grouping_weights(known, None)}
        scales |= {"grouping": grouping_weights(known, dense)} if dense else {}
        weights |= {name: scale for name, scale in scales.items() if scale}
    return {"json": text_as_array(json.dumps(weights))}


def _better_retriever(
    grouped: Grouped,
    held_out: Array,
    untuned: Pretrained,
    settings: Settings,
    seed: int,
    compute: Compute,
) -> tuple[Pretrained, Pretrained]:
    """Return the retriever to keep, and its twin that has not seen the held-out questions."""
    plain = Dense.of(untuned, grouped.questions, compute.device, compute.cache)
    data = RetrieverData(settings.retriever, untuned.weights, grouped, plain.vectors, seed)
    jobs = [np.arange(len(held_out)), np.flatnonzero(~held_out)]
    tuned, twin = (
        Pretrained(f"{untuned.name}, tuned", weights)
        for weights in compute.map("retriever", tune_retriever, data, jobs)
    )
    asked = np.flatnonzero(held_out & (np.bincount(grouped.groups)[grouped.groups] > 1))

    def first_match_accuracy(dense: Dense) -> float:
        rows = dense.nearest(dense.vectors[asked], 2)
        nearest = np.where(rows[:, 0] == asked, rows[:, 1], rows[:, 0])
        return float(np.mean(grouped.groups[nearest] == grouped.groups[asked]))

    before = first_match_accuracy(plain)
    after = first_match_accuracy(Dense.of(twin, grouped.questions, compute.device, compute.cache))
    inform(
        f"A held-out question's nearest other is in its group for {before:.1%} with the untuned "
        f"retriever and {after:.1%} with the tuned one. The better is kept."
    )
    return (untuned, untuned) if after < before else (tuned, twin)
